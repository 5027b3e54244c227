package external

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/wellposed/wellposed/stdlib/table"
)

// maxOutputBytes limits the size of a program's output, and of each of its logs.
const maxOutputBytes = 64 << 20

var errOutputTooLarge = errors.New("its output exceeds the limit of 64 MiB")

// getOutputName returns the file that holds the outputs, in a run's directory.
func (r *runSpec) getOutputName() string { return cmp.Or(r.Output, stdoutFile) }

// listLogNames returns the captured streams that are read only for error messages.
func (r *runSpec) listLogNames() []string {
	if r.Output == "" {
		return []string{stderrFile}
	}
	return []string{stdoutFile, stderrFile}
}

// enforceOutputLimit empties the logs that exceed maxOutputBytes, and returns an error if the output does.
func (d *runDirectory) enforceOutputLimit() error {
	for _, name := range d.listLogNames() {
		if d.isTooLarge(name) {
			_ = os.Truncate(filepath.Join(d.dir, name), 0) // the program appends, so it continues from the new end
		}
	}
	if d.isTooLarge(d.getOutputName()) {
		return errOutputTooLarge
	}
	return nil
}

func (d *runDirectory) isTooLarge(name string) bool {
	info, err := os.Stat(filepath.Join(d.dir, name))
	return err == nil && info.Size() > maxOutputBytes
}

// collectOutcome reads the outputs of a finished run, and removes its directory unless the run failed.
func (d *runDirectory) collectOutcome(failure error) outcome {
	var outputs []float64
	if failure == nil {
		outputs, failure = d.readOutputs()
	}
	if failure == nil {
		_ = d.remove() // the result is valid even if a file cannot be deleted
		return outcome{outputs: outputs}
	}
	if tail := cmp.Or(d.readTail(stderrFile), d.readTail(stdoutFile)); tail != "" {
		failure = fmt.Errorf("%w; its output ends with %q", failure, tail)
	}
	if errors.Is(failure, errOutputTooLarge) { // every run of a study may fail alike, and the directories are kept
		const keptBytes = 1 << 20
		_ = os.Truncate(filepath.Join(d.dir, d.getOutputName()), keptBytes)
	}
	return outcome{cause: fmt.Errorf("%w; its directory is kept: %s", failure, d.dir)}
}

// readTail returns the end of a file in the directory, on one line.
func (d *runDirectory) readTail(name string) string {
	const maxBytes = 300
	file, err := os.Open(filepath.Join(d.dir, name))
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	_, _ = file.Seek(-maxBytes, io.SeekEnd) // fails, and stays at the start, if the file is shorter
	tail, _ := io.ReadAll(io.LimitReader(file, maxBytes))
	return strings.Join(strings.Fields(string(tail)), " ")
}

func (d *runDirectory) readOutputs() ([]float64, error) {
	if d.isTooLarge(d.getOutputName()) {
		return nil, errOutputTooLarge
	}
	data, err := os.ReadFile(filepath.Join(d.dir, d.getOutputName()))
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("it wrote no %s", d.getOutputName())
	} else if err != nil {
		return nil, err
	}
	text, err := table.Decode(data)
	if err != nil { // a listing may hold stray bytes, which matter only if they are where a number is expected
		text = string(data)
	}
	return d.parseOutputs(text)
}
