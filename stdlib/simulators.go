package stdlib

import (
	"cmp"
	"encoding/json"
	"log"
	"math"
	"path/filepath"
	"time"

	"github.com/wellposed/wellposed/stdlib/external"
	"github.com/wellposed/wellposed/stdlib/model"
	"github.com/wellposed/wellposed/stdlib/report"
	"github.com/wellposed/wellposed/stdlib/stream"
	"github.com/wellposed/wellposed/stdlib/value"
)

const squaringProgram = `g = external(["awk", "-v", "x={{x}}", "BEGIN { print x * x }"], inputs=["x"], outputs=["y"])` + "\n"

func simulatorBuiltins() []*value.Builtin {
	return []*value.Builtin{
		value.Declare(value.Entry{
			Signature: "external(command, inputs, covariates=, outputs=, template=, input=, output=, files=, timeout=, cache=, budget=1000, digits=, along=, markers=)",
			Doc: "A model that runs a program, in a new directory for each point. command is a list of arguments, never a shell line. " +
				"{{x}} or {{x:%12.5E}} is substituted there and in the file template, which is written to the directory as input, " +
				"beside copies of files. The outputs are read from standard output or from the file output: as plain numbers, from " +
				"a table by column name, or as the first number after the last occurrence of each of markers. along=table(time=...) " +
				"makes each output a series, as in series. timeout is in seconds. cache is a file that stores every finished run. " +
				"budget is the maximum number of runs. digits is the number of accurate digits, if fewer than are printed.",
			Example: squaringProgram + "g(3)",
		}, newProgram),
		newSeriesBuiltin(),
		value.Declare(value.Entry{
			Signature: "slurm(program, jobs=8, batch=, time=, dir=, options=)",
			Doc: "The same external program, run on a Slurm cluster with batch runs in a job and at most jobs of them at once. " +
				`time is a job's limit, in seconds or as sbatch writes it ("2:00:00"). dir holds the runs' directories and must be ` +
				"visible from the nodes. options are further arguments for sbatch. A lost job is submitted again.",
			Example: squaringProgram + `on_cluster = false` + "\n" + `if on_cluster { g = slurm(g, jobs=20, time="0:10:00", options=["--partition=short"]) }` + "\ng(3)",
		}, newSlurmProgram),
		value.Declare(value.Entry{
			Signature: "umbridge(url, name, config=, inputs=, covariates=, outputs=, jobs=1, timeout=3600, derivatives=true)",
			Doc: "The model of that name on a UM-Bridge server, or on a list of servers that each get jobs requests at a time. " +
				"config is a JSON object in a string. inputs, covariates and outputs name the numbers that it takes and gives. " +
				"The server's own derivatives are used if it has them, unless derivatives=false. timeout is in seconds.",
			Example: "serving = false\n" + `if serving { g = umbridge("http://localhost:4242", "forward", config='{"level": 2}') }`,
		}, newRemoteModel),
	}
}

func unpackDuration(c *value.Call, name string) time.Duration {
	const century = 100 * 365 * 24 * 3600
	seconds := c.Positive(name)
	if seconds == 0 {
		return 0
	}
	return max(time.Duration(min(seconds, century)*float64(time.Second)), time.Millisecond)
}

// newWarner returns a function that prints a warning. It outlives the call, and may be used from any goroutine.
func newWarner(c *value.Call) func(string) {
	logger := log.New(c.Stderr, "warning: ", 0)
	return func(message string) { logger.Print(message) }
}

func newProgram(c *value.Call) (*external.Program, error) {
	options := external.Options{
		Settings: stream.Settings{Workers: c.Workers, Progress: c.Progress},
		Command:  c.Texts("command"), Inputs: c.Texts("inputs"), Covariates: c.Texts("covariates"), Outputs: c.Texts("outputs"),
		Dir: c.Dir, Template: c.Text("template"), Input: c.Text("input"), Output: c.Text("output"), Files: c.Texts("files"),
		Timeout: unpackDuration(c, "timeout"), Budget: c.Count("budget"), Digits: c.Count("digits"),
		Markers: c.Texts("markers"), Warn: newWarner(c),
	}
	options.Axis = unpackAxis(c, options.Outputs)
	cacheName := c.Text("cache")
	if err := value.CheckPermission(c.Programs, "Programs"); err != nil {
		return nil, err
	}
	if c.Has("template") || c.Has("files") {
		if err := value.CheckPermission(c.Files, "Files"); err != nil {
			return nil, err
		}
	}
	if c.Has("cache") {
		path, err := c.Env.Path(cacheName)
		if err == nil {
			path, err = filepath.Abs(path)
		}
		c.Check("cache", err)
		options.Cache = value.Shared(c.Session, path, external.NewCache) // models that name one file must share its lock
	}
	return external.New(c.Context, options)
}

func newSlurmProgram(c *value.Call) (*external.Program, error) {
	program := value.As[*external.Program](c, "program", "a model made by external")
	options := external.SlurmOptions{Jobs: min(c.Count("jobs"), 1<<16), Batch: c.Count("batch"), Dir: c.Text("dir"), Options: c.Texts("options")}
	if _, isText := c.Any("time").(string); isText {
		options.Time = c.Text("time")
	} else if c.Has("time") {
		options.Time = report.FormatDigits(math.Ceil(unpackDuration(c, "time").Minutes()), -1)
	}
	if err := cmp.Or(value.CheckPermission(c.Programs, "Programs"), value.CheckPermission(c.Files, "Files")); err != nil {
		return nil, err
	}
	return program.OnSlurm(options)
}

func newRemoteModel(c *value.Call) (model.Model, error) {
	options := external.ServerOptions{
		URLs: c.Texts("url"), Name: c.Text("name"), Config: json.RawMessage(c.Text("config")), Jobs: c.Count("jobs"),
		Inputs: c.Texts("inputs"), Covariates: c.Texts("covariates"), Outputs: c.Texts("outputs"), Timeout: unpackDuration(c, "timeout"),
		FiniteDifferences: !c.Bool("derivatives"), Warn: newWarner(c),
	}
	if err := value.CheckPermission(c.Network, "Network"); err != nil {
		return nil, err
	}
	return external.Serve(c.Context, options)
}
