package runtime

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/wellposed/wellposed/lang"
	"github.com/wellposed/wellposed/stdlib"
	"github.com/wellposed/wellposed/stdlib/table"
	"github.com/wellposed/wellposed/stdlib/value"
)

// Incomplete reports whether code stops in the middle of a statement, so that a prompt should read another line.
func (*Interpreter) Incomplete(code string) bool {
	_, err := lang.Parse(&lang.Source{Text: code})
	return errors.Is(err, lang.ErrIncomplete)
}

// Help returns a builtin's help text, or for an empty name the list of builtins.
func (*Interpreter) Help(name string) (string, error) { return stdlib.Help(name) }

// Complete returns the sorted completions of the last word of code, each as code with the completion appended.
// It completes variables, builtins, fields, a builtin's parameter names and, inside quotes, columns and choices, or
// paths if Options.Files is set. It runs nothing.
func (in *Interpreter) Complete(code string) []string {
	c := scanContext(code)
	var prefix string
	var words []string
	switch {
	case c.inComment:
	case c.quoteOffset >= 0:
		prefix = code[c.quoteOffset+1:]
		words = in.listStringCandidates(code[:c.quoteOffset], prefix, c.builtin)
	default:
		prefix, words = in.listIdentifierCandidates(code, c.builtin)
	}
	var completions []string
	for _, word := range words {
		if suffix, ok := strings.CutPrefix(word, prefix); ok {
			completions = append(completions, code+suffix)
		}
	}
	slices.Sort(completions)
	return slices.Compact(completions)
}

// cursorContext is the lexical context at the end of some code.
type cursorContext struct {
	inComment   bool
	quoteOffset int            // byte offset of the unclosed string's quote, or -1
	builtin     *value.Builtin // the callee of the innermost unclosed call
}

func scanContext(code string) cursorContext {
	c := cursorContext{quoteOffset: -1}
	var open []int
	for i := 0; i < len(code); i++ {
		switch char := code[i]; {
		case c.inComment:
			c.inComment = char != '\n'
		case c.quoteOffset >= 0 && char == '\\':
			i++
		case c.quoteOffset >= 0 && (char == code[c.quoteOffset] || char == '\n'):
			c.quoteOffset = -1
		case c.quoteOffset >= 0:
		case char == '"' || char == '\'':
			c.quoteOffset = i
		case char == '#':
			c.inComment = true
		case char == '(' || char == '[':
			open = append(open, i)
		case (char == ')' || char == ']') && len(open) > 0:
			open = open[:len(open)-1]
		}
	}
	if n := len(open); n > 0 && code[open[n-1]] == '(' {
		c.builtin = stdlib.Lookup(findTrailingSelector(code[:open[n-1]]))
	}
	return c
}

var (
	trailingSelectorPattern = regexp.MustCompile(`[\pL\pN_.]*$`)
	trailingArgumentPattern = regexp.MustCompile(`[(,]\s*(\w+)\s*=\s*$`)
	quotedWordPattern       = regexp.MustCompile(`"(\w+)"`)
)

// findTrailingSelector returns the identifier, with any .fields, at the end of code.
func findTrailingSelector(code string) string {
	selector := trailingSelectorPattern.FindString(code)
	if i := strings.LastIndex(selector, ".."); i >= 0 {
		return selector[i+2:]
	}
	return selector
}

// resolveSelector returns the value of a selector such as r.check.fisher, or nil.
func (in *Interpreter) resolveSelector(selector string) any {
	names := strings.Split(selector, ".")
	v, _ := in.machine.Get(names[0])
	for _, name := range names[1:] {
		if v != nil {
			v, _ = value.Field(v, name)
		}
	}
	return v
}

func (in *Interpreter) listIdentifierCandidates(code string, builtin *value.Builtin) (prefix string, words []string) {
	prefix = findTrailingSelector(code)
	if dot := strings.LastIndexByte(prefix, '.'); dot >= 0 {
		needsQuotes := func(name string) bool { return !lang.IsName("_" + name) }
		return prefix[dot+1:], slices.DeleteFunc(value.FieldNames(in.resolveSelector(prefix[:dot])), needsQuotes)
	}
	before := strings.TrimSpace(code[:len(code)-len(prefix)])
	if builtin != nil && (strings.HasSuffix(before, ",") || strings.HasSuffix(before, "(") && prefix != "") {
		for _, name := range builtin.Parameters() {
			if strings.HasPrefix(name, prefix) && (strings.HasSuffix(before, ",") || strings.Contains(builtin.Signature, name+"=")) {
				words = append(words, name+"=")
			}
		}
	}
	if words = append(words, in.Names()...); len(words) > len(in.Names()) && strings.HasSuffix(before, ",") {
		return prefix, words // an argument's name is likelier here than a builtin's
	}
	return prefix, slices.Concat(words, stdlib.Names(), []string{"model", "function", "while", "break", "continue", "assert", "include", "return", "true", "false"})
}

func (in *Interpreter) listStringCandidates(before, prefix string, builtin *value.Builtin) (words []string) {
	if indexed, ok := strings.CutSuffix(before, "["); ok {
		return value.FieldNames(in.resolveSelector(findTrailingSelector(indexed)))
	}
	if builtin == nil {
		return in.listPathCandidates(prefix)
	}
	argument := ""
	if match := trailingArgumentPattern.FindStringSubmatch(before); match != nil {
		argument = match[1]
	}
	switch argument {
	case "x", "y", "by", "group", "noise":
		for _, name := range in.Names() {
			if t, ok := in.resolveSelector(name).(*table.Table); ok {
				words = append(words, t.Names()...)
			}
		}
	case "method", "kind", "family", "constraint", "log":
		// The manual quotes the choices in the sentences that name the argument.
		for sentence := range strings.SplitSeq(builtin.Doc, ". ") {
			for _, match := range quotedWordPattern.FindAllStringSubmatch(sentence, -1) {
				if strings.Contains(sentence, argument) || strings.HasPrefix(sentence, `"`) {
					words = append(words, match[1])
				}
			}
		}
	default:
		if builtin.Name == "help" {
			return stdlib.Names()
		}
		return in.listPathCandidates(prefix)
	}
	return words
}

// listPathCandidates lists the directory of the partial path prefix. Hidden files are omitted if its base name is empty.
func (in *Interpreter) listPathCandidates(prefix string) (paths []string) {
	directory, base := filepath.Split(prefix)
	resolved, err := (&value.Env{Dir: in.options.Dir, Session: in.session}).Path(directory)
	if err != nil {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Clean(resolved))
	for _, entry := range entries {
		name := entry.Name()
		if name[0] == '.' && base == "" || strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
			continue
		}
		if entry.IsDir() {
			name += "/"
		}
		paths = append(paths, directory+name)
	}
	return paths
}
