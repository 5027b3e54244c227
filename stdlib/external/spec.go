package external

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
)

// runSpec describes how a run is prepared and how its output is read, on any backend.
type runSpec struct {
	Options
	signature        model.Signature
	path             string // of the executable
	argumentPatterns []pattern
	template         pattern
	precision        float64
}

func newRunSpec(options Options) (_ *runSpec, err error) {
	r := &runSpec{Options: options}
	if r.Budget = cmp.Or(r.Budget, 1000); r.Outputs == nil {
		r.Outputs = []string{"y"}
	}
	if r.Warn == nil {
		r.Warn = func(string) {}
	}
	if r.Axis != nil {
		r.Outputs = r.Axis.Series
	}
	if r.Dir, err = filepath.Abs(r.Dir); err != nil {
		return nil, err
	}
	for _, step := range []func() error{r.checkNames, r.checkMarkers, r.findProgram, r.findFiles, r.parsePatterns} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	r.signature = model.Signature{Name: filepath.Base(r.Command[0]), Inputs: r.Inputs, Covariates: r.Covariates, Outputs: r.Outputs}
	if r.Axis != nil {
		r.signature.Outputs = r.Axis.ListOutputs()
		r.signature, err = r.signature.WithAxis(r.Axis)
	}
	return r, err
}

func (r *runSpec) checkNames() error {
	if len(r.Inputs) == 0 || len(r.Outputs) == 0 {
		return errors.New(`name at least one input and one output, as in inputs=["x"], outputs=["y"]`)
	}
	for _, names := range [][]string{slices.Concat(r.Inputs, r.Covariates), r.Outputs} {
		for i, name := range names {
			if name == "" || slices.Index(names, name) < i {
				return fmt.Errorf("the name %q is empty or given twice", name)
			}
		}
	}
	return nil
}

func (r *runSpec) checkMarkers() error {
	if r.Markers != nil && len(r.Markers) != len(r.Outputs) {
		return fmt.Errorf("markers has %s; expected one for each output (%s)", report.FormatCount(len(r.Markers), "value"), report.JoinWords(r.Outputs, "and"))
	}
	for k, marker := range r.Markers {
		if strings.TrimSpace(marker) == "" || slices.Index(r.Markers, marker) < k {
			return fmt.Errorf("markers[%d] is %q; expected text that is not blank and differs from the other markers", k, marker)
		}
	}
	return nil
}

func (r *runSpec) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(r.Dir, path)
}

func (r *runSpec) findProgram() (err error) {
	if len(r.Command) == 0 {
		return errors.New("the command is empty")
	}
	name := r.Command[0]
	if filepath.Base(name) != name {
		name = r.resolve(name)
	}
	r.path, err = exec.LookPath(name)
	switch _, statErr := os.Stat(r.resolve(name)); {
	case err == nil:
		return nil
	case strings.Contains(r.Command[0], " "):
		return fmt.Errorf(`there is no program %q: command is a list of arguments, such as ["solver", "-x", "{{x}}"], never a shell line`, r.Command[0])
	case statErr == nil && errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("%w; for the file beside the script, write ./%s", err, name)
	}
	return err
}

// getDestination returns the path of a file's copy within a run's directory: its relative path, or else its base name.
func getDestination(path string) string {
	if filepath.IsLocal(path) {
		return filepath.Clean(path)
	}
	return filepath.Base(path)
}

func (r *runSpec) findFiles() error {
	if r.Template == "" && r.Input != "" {
		return errors.New("input names the substituted template, so it needs template=")
	}
	taken := []string{stdoutFile, stderrFile}
	if r.Template != "" {
		r.Input = cmp.Or(r.Input, filepath.Base(r.Template))
		taken = append(taken, filepath.Clean(r.Input))
	}
	for _, name := range []string{r.Input, r.Output} {
		if name != "" && !filepath.IsLocal(name) {
			return fmt.Errorf("%q must be a relative path inside the run's directory", name)
		}
	}
	for _, file := range r.Files {
		if _, err := os.Stat(r.resolve(file)); err != nil {
			return fmt.Errorf("files: %w", err)
		}
		if destination := getDestination(file); destination == "." || destination == ".." || slices.Contains(taken, destination) {
			return fmt.Errorf("files: %q has no distinct destination in the run's directory", file)
		}
		taken = append(taken, getDestination(file))
	}
	if r.Output != "" && slices.Contains(taken[2:], filepath.Clean(r.Output)) {
		return fmt.Errorf("the output %q exists before the program runs, so a failed run would be read as a result", r.Output)
	}
	return nil
}
