package stdlib

import (
	"fmt"
	"strings"

	"github.com/wellposed/wellposed/stdlib/report"
)

// Help returns a builtin's signature, doc and example, or with an empty name the list of builtins.
func Help(name string) (string, error) {
	if name == "" {
		index := report.New(report.Neutral, "help(name) explains a builtin, with an example.")
		for _, subject := range Subjects() {
			names := make([]string, len(subject.Builtins))
			for i, b := range subject.Builtins {
				names[i] = b.Name
			}
			index.Add(&report.Report{Title: subject.Title, Blocks: []report.Block{report.Paragraph(strings.Join(names, " "))}})
		}
		return index.String(), nil
	}
	b := Lookup(name)
	if b == nil {
		return "", fmt.Errorf("no builtin is named %s%s", name, report.Suggest(name, Names()))
	}
	page := report.Report{Title: b.Signature, Blocks: []report.Block{report.Paragraph(b.Doc)}}
	return page.String() + "\n\nExample:\n  " + strings.ReplaceAll(b.Example, "\n", "\n  "), nil
}

// Reference returns the reference page of all builtins, in Markdown.
func Reference() string {
	var page strings.Builder
	page.WriteString("# Reference\n\n<!-- Generated from the builtins' declarations by `go generate ./docs`. -->\n\n" +
		"`help(name)` prints the same at the prompt. An argument written `name=` is optional, and `name=4` has that default.\n" +
		"The constants are `pi`, `inf` and `nan`.\n\n| subject | builtins |\n|---|---|\n")
	for _, subject := range Subjects() {
		fmt.Fprintf(&page, "| %s |", subject.Title)
		for _, b := range subject.Builtins {
			fmt.Fprintf(&page, " [%s](#%s)", b.Name, b.Name)
		}
		page.WriteString(" |\n")
	}
	escape := strings.NewReplacer("*", `\*`, "<", `\<`)
	for _, subject := range Subjects() {
		fmt.Fprintf(&page, "\n## %s\n", subject.Title)
		for _, b := range subject.Builtins {
			fmt.Fprintf(&page, "\n### %s\n\n`%s`\n\n%s\n\n```inv\n%s\n```\n", b.Name, b.Signature, escape.Replace(b.Doc), b.Example)
		}
	}
	return page.String()
}
