package report

import "testing"

func TestTextWrapsToScreenWidth(t *testing.T) {
	r := New(Bad, "The problem is ill-posed, by far.")
	r.AddTable().AddRow("Fisher", "margin 0.25, se 0.003\x1b")
	expected := "\x1b[1;31mThe problem is ill-posed,\x1b[0m\n\x1b[1;31mby far.\x1b[0m\n  Fisher  margin 0.25, se\n          0.003 "
	if actual := r.Text(Screen{Width: 26, Colour: true}); actual != expected {
		t.Errorf("unexpected text %q", actual)
	}
}
