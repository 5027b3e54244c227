package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// loadFile returns a file's content. A regular file is read as one chunk, which is not copied again. A pipe is read in
// 1 MiB chunks, so that an unbounded one is rejected with at most MaxFileSize bytes in memory.
func loadFile(ctx context.Context, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if info.Size() > MaxFileSize {
		return "", ErrTooLarge
	}
	const chunkSize = 1 << 20
	var chunks []string
	for total, size := int64(0), info.Size()+1; ; size = chunkSize {
		var chunk strings.Builder
		chunk.Grow(int(size))
		n, err := io.CopyN(&chunk, file, size)
		chunks, total = append(chunks, chunk.String()), total+n
		switch {
		case total > MaxFileSize:
			return "", ErrTooLarge
		case errors.Is(err, io.EOF):
			return strings.Join(chunks, ""), nil
		case err != nil || ctx.Err() != nil:
			return "", cmp.Or(err, ctx.Err())
		}
	}
}

// Decode converts a file's bytes to UTF-8 text with \n or \r\n line endings. It detects UTF-16 by its byte-order mark,
// and treats text with no UTF-8 character beyond ASCII as Windows-1252. A byte that fits neither is an error.
func Decode(data []byte) (string, error) { return decodeText(string(data)) }

func newEncodingError(before string) error {
	return fmt.Errorf("line %d has a byte that is not valid in the encoding of the rest of the file; correct it, and save the file as UTF-8", 1+strings.Count(before, "\n"))
}

// checkSingleEncoding rejects invalid UTF-8 that also has valid multibyte characters, which Windows-1252 would garble.
func checkSingleEncoding(text string) error {
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") ||
		!strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf && r != utf8.RuneError }) {
		return nil
	}
	return newEncodingError(text[:strings.IndexRune(text, utf8.RuneError)])
}

func decodeText(text string) (string, error) {
	if !utf8.ValidString(text) {
		if err := checkSingleEncoding(text); err != nil {
			return "", err
		}
		var decoded strings.Builder
		decoded.Grow(len(text))
		decoder := unicode.BOMOverride(charmap.Windows1252.NewDecoder())
		if _, err := io.Copy(&decoded, transform.NewReader(strings.NewReader(text), decoder)); err != nil {
			return "", err
		}
		text = decoded.String()
		if before, _, isLossy := strings.Cut(text, "\ufffd"); isLossy {
			return "", newEncodingError(before)
		}
	}
	text = strings.TrimSuffix(strings.TrimPrefix(text, "\ufeff"), "\x1a")
	if strings.Contains(text, "\x00") {
		return "", errors.New("the file contains NUL bytes, so it is not text, or is UTF-16 without a byte-order mark; save it as UTF-8")
	}
	if strings.Count(text, "\r") > strings.Count(text, "\r\n") {
		text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	}
	return text, nil
}
