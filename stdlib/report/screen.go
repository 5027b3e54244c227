package report

// Screen describes the output terminal. The zero value has no color and an unknown size, as for a file or a pipe.
type Screen struct {
	Width, Height int
	Colour        bool
}

// ANSIStyle is an ANSI SGR parameter for a color or a font weight. The empty string is the default style.
type ANSIStyle string

// The ANSI styles.
const (
	Bold    ANSIStyle = "1"
	Faint   ANSIStyle = "2"
	Red     ANSIStyle = "31"
	Green   ANSIStyle = "32"
	Yellow  ANSIStyle = "33"
	Blue    ANSIStyle = "94"
	Magenta ANSIStyle = "35"
	Cyan    ANSIStyle = "36"
)

// Style returns the color of a tone.
func (t Tone) Style() ANSIStyle {
	switch t {
	case Good:
		return Green
	case Warning:
		return Yellow
	case Bad:
		return Red
	}
	return ""
}

// ApplyStyle wraps text in the escape sequences for style, if the screen supports color.
func (s Screen) ApplyStyle(style ANSIStyle, text string) string {
	if !s.Colour || style == "" || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}
