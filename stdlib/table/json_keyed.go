package table

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	keyedJSONStart = regexp.MustCompile(`^\s*\{\s*"(?:[^"\\]|\\.)*"\s*:\s*\{`)
	// stringOrNonFinite matches a JSON string, or a token that Python writes for a number that JSON lacks.
	stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)
)

// replaceNonFinite replaces the tokens NaN and Infinity by valid JSON with the same meaning in a table.
func replaceNonFinite(text string) string {
	if !strings.Contains(text, "NaN") && !strings.Contains(text, "Infinity") {
		return text
	}
	return stringOrNonFinite.ReplaceAllStringFunc(text, func(token string) string {
		if token == "NaN" {
			return "null"
		} else if token[0] != '"' {
			return `"` + token + `"`
		}
		return token
	})
}

// keyedCell is a value in an object of objects, with the indices of its outer and inner keys.
type keyedCell struct {
	keyIndices [2]int
	token      json.Token
}

// readKeyedDocument reads an object of objects, as pandas writes it. The outer keys name the columns, unless they alone are
// row numbers. Row keys other than 0, 1, 2... become a first column without a name.
func (reader *jsonReader) readKeyedDocument() error {
	keys, cells, err := reader.readKeyedCells()
	if err != nil {
		return err
	}
	areIntegers := func(keys []string) bool {
		return !slices.ContainsFunc(keys, func(key string) bool { return countLeadingDigits(key) < len(key) })
	}
	columnAxis, rowAxis := 0, 1
	if areIntegers(keys[0]) && !areIntegers(keys[1]) {
		columnAxis, rowAxis = 1, 0
	}
	for i, key := range keys[rowAxis] {
		if key != strconv.Itoa(i) {
			reader.internColumn("")
			break
		}
	}
	offset := len(reader.names)
	for i, key := range keys[rowAxis][:offset*len(keys[rowAxis])] {
		err = errors.Join(err, reader.setCell(i, 0, key))
	}
	for j, name := range keys[columnAxis] {
		if reader.internColumn(cloneNormalized(trimCell(name))) != offset+j {
			return fmt.Errorf("two columns are named %q", name)
		}
	}
	for i := 0; i < len(cells) && err == nil; i++ {
		err = reader.setCell(cells[i].keyIndices[rowAxis], offset+cells[i].keyIndices[columnAxis], cells[i].token)
	}
	return err
}

// readKeyedCells returns the outer and the inner keys in order of appearance, and the values.
func (reader *jsonReader) readKeyedCells() (keys [2][]string, cells []keyedCell, err error) {
	innerIndices, lastOuterIndex := map[string]int{}, map[string]int{}
	_, _ = reader.Token() // keyedJSONStart has matched the brace
	err = reader.forEachItem(func(outer json.Token) error {
		keys[0] = append(keys[0], fmt.Sprint(outer))
		if opening, err := reader.Token(); err != nil || opening != json.Delim('{') {
			return errors.Join(err, fmt.Errorf("the value of %q is not an object, but the first key's is", outer))
		}
		return reader.forEachItem(func(inner json.Token) error {
			key := fmt.Sprint(inner)
			if previous, seen := lastOuterIndex[key]; !seen {
				innerIndices[key], keys[1] = len(keys[1]), append(keys[1], key)
			} else if previous == len(keys[0]) {
				return fmt.Errorf("%q has the key %q twice", outer, key)
			}
			lastOuterIndex[key] = len(keys[0])
			token, err := reader.Token()
			if _, isNested := token.(json.Delim); isNested {
				return errNestedCell
			}
			cells = append(cells, keyedCell{[2]int{len(keys[0]) - 1, innerIndices[key]}, token})
			return errors.Join(err, reader.ctx.Err())
		})
	})
	if _, end := reader.Token(); err == nil && !errors.Is(end, io.EOF) {
		err = errNestedCell // of JSON Lines
	}
	return keys, cells, err
}
