package external

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/wellposed/wellposed/stdlib/report"
)

// pattern is text with placeholders for numbers.
type pattern struct {
	text         string
	placeholders []placeholderSpan
}

type placeholderSpan struct {
	start, end int // byte offsets in the text
	variable   int
	format     string
	width      int
}

var (
	placeholderSyntax = regexp.MustCompile(`\{\{\s*([^{}:\s]+)\s*(?::([^{}]*))?\}\}`)
	formatSyntax      = regexp.MustCompile(`^%[-+ 0#]*(\d{0,3})(?:\.(\d{1,2}))?([eEfFgGd])$`)
)

// assumedPrecision is the minimum relative error assumed of a simulator, however many digits it prints.
const assumedPrecision = 1e-7

func (r *runSpec) parsePatterns() error {
	if r.precision = assumedPrecision; r.Digits > 0 {
		r.precision = math.Pow10(-min(r.Digits, 16))
	}
	texts := slices.Clone(r.Command[1:])
	if r.Template != "" {
		data, err := os.ReadFile(r.resolve(r.Template))
		if err != nil {
			return fmt.Errorf("template: %w", err)
		}
		texts = append(texts, string(data))
	}
	names := slices.Concat(r.Inputs, r.Covariates)
	used := make([]bool, len(names))
	for _, text := range texts {
		p, err := r.parsePattern(text, names)
		if err != nil {
			return err
		}
		for _, span := range p.placeholders {
			used[span.variable] = true
		}
		r.argumentPatterns = append(r.argumentPatterns, p)
	}
	if last := len(r.argumentPatterns) - 1; r.Template != "" {
		r.argumentPatterns, r.template = r.argumentPatterns[:last], r.argumentPatterns[last]
	}
	if unused := slices.Index(used, false); unused >= 0 {
		return fmt.Errorf("the program never receives %s: write {{%[1]s}} in the command or the template", names[unused])
	}
	return nil
}

func (r *runSpec) parsePattern(text string, names []string) (pattern, error) {
	p := pattern{text: text}
	for _, match := range placeholderSyntax.FindAllStringSubmatchIndex(text, -1) {
		whole, name := text[match[0]:match[1]], text[match[2]:match[3]]
		span := placeholderSpan{start: match[0], end: match[1], variable: slices.Index(names, name), format: "%.17g"}
		if span.variable < 0 {
			return p, fmt.Errorf("%s is not an input or covariate%s", whole, report.SuggestOrList(name, names))
		}
		if match[4] >= 0 {
			span.format = strings.TrimSpace(text[match[4]:match[5]])
			parts := formatSyntax.FindStringSubmatch(span.format)
			if parts == nil {
				return p, fmt.Errorf("%s needs a format for a number, such as %%12.5E, %%.3f or %%d", whole)
			}
			span.width, _ = strconv.Atoi(parts[1])
			if digits, err := strconv.Atoi(parts[2]); err == nil && span.variable < len(r.Inputs) {
				if strings.Contains("fF", parts[3]) {
					digits++ // as for a number of magnitude 1
				}
				r.precision = max(r.precision, math.Pow10(-max(digits, 3)))
			}
		}
		p.placeholders = append(p.placeholders, span)
	}
	return p, nil
}

// RoundInput returns input j as the program reads it, so that finite differences divide by the actual step.
func (r *runSpec) RoundInput(j int, x float64) float64 {
	for _, p := range append(slices.Clip(r.argumentPatterns), r.template) {
		for _, span := range p.placeholders {
			if span.variable != j {
				continue
			}
			if strings.HasSuffix(span.format, "d") {
				x = math.Round(x)
			} else if read, err := strconv.ParseFloat(strings.TrimSpace(fmt.Sprintf(span.format, x)), 64); err == nil {
				x = read
			}
		}
	}
	return x
}

// formatError fails a run whose input cannot be written in its placeholder's format.
type formatError struct{ error }

func (p pattern) substitute(point []float64) (string, error) {
	var filled strings.Builder
	from := 0
	for _, span := range p.placeholders {
		x := point[span.variable]
		text := fmt.Sprintf(span.format, x)
		if strings.HasSuffix(span.format, "d") {
			if text = fmt.Sprintf(span.format, int64(x)); float64(int64(x)) != x {
				return "", formatError{fmt.Errorf("%s needs an integer, not %v", p.text[span.start:span.end], x)}
			}
		}
		if span.width > 0 && len(text) > span.width { // it would shift every later column of a fixed-format record
			return "", formatError{fmt.Errorf("%s is too wide for %s", text, p.text[span.start:span.end])}
		}
		filled.WriteString(p.text[from:span.start] + text)
		from = span.end
	}
	return filled.String() + p.text[from:], nil
}
