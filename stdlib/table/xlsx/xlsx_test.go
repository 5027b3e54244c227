package xlsx

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/wellposed/wellposed/stdlib/table"
)

const firstSheet = "Sheet1"

func requireNoErrors(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// saveAndParse serializes file and returns the result of parseAndFormat.
func saveAndParse(t *testing.T, file *excelize.File, sheet string) string {
	t.Helper()
	data, err := file.WriteToBuffer()
	requireNoErrors(t, err)
	return parseAndFormat(t, data.Bytes(), sheet)
}

// parseAndFormat returns the workbook's table on one line, or the error message.
func parseAndFormat(t *testing.T, data []byte, sheet string) string {
	actual, err := table.Parse(t.Context(), data, table.ReadOptions{Workbook: Workbook{}, Sheet: sheet})
	if err != nil {
		return err.Error()
	}
	text := ""
	for _, c := range actual.Columns() {
		if c.IsText() {
			text += fmt.Sprintf("%s%q ", c.Name, c.Labels)
		} else {
			text += fmt.Sprint(c.Name, c.Numbers, " ")
		}
	}
	return strings.TrimSpace(text)
}

func TestSheetWithTitleMergesAndFormats(t *testing.T) {
	file := excelize.NewFile()
	format := `0.0 "mm"`
	rounded, err := file.NewStyle(&excelize.Style{CustomNumFmt: &format})
	day := time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)
	requireNoErrors(t, err,
		file.SetCellStr(firstSheet, "B1", "Readings"), file.MergeCell(firstSheet, "B1", "F1"),
		file.SetSheetRow(firstSheet, "B3", &[]any{"site", "level", "typed in", "day", "dry"}),
		file.SetSheetRow(firstSheet, "B4", &[]any{"007", 1.234, "1,5", day, true}),
		file.SetSheetRow(firstSheet, "B5", &[]any{nil, 2.71828, 2.5, day.Add(90 * time.Minute)}),
		file.MergeCell(firstSheet, "B4", "B5"), file.SetCellStyle(firstSheet, "C4", "C5", rounded))
	expected := `site["007" "007"] level[1.234 2.71828] typed in[1.5 2.5] day["2024-03-01" "2024-03-01 01:30:00"] dry["TRUE" ""]`
	if actual := saveAndParse(t, file, ""); actual != expected {
		t.Errorf("actual   %s\nexpected %s", actual, expected)
	}
}

func TestSheetSelection(t *testing.T) {
	file := excelize.NewFile()
	_, err := file.NewSheet("May")
	requireNoErrors(t, err, file.SetSheetCol("May", "A1", &[]any{"y", 1}), file.SetCellStr(firstSheet, "A1", "Notes"))
	if actual := saveAndParse(t, file, ""); actual != "y[1]" {
		t.Errorf("the only sheet with data: %s", actual)
	}
	requireNoErrors(t, file.SetSheetCol(firstSheet, "A1", &[]any{"y", 2}))
	for sheet, expected := range map[string]string{"": "Sheet1 and May hold data", "may": "y[1]", "Mai": "did you mean May"} {
		if actual := saveAndParse(t, file, sheet); !strings.Contains(actual, expected) {
			t.Errorf("sheet %q: actual %s, expected %s", sheet, actual, expected)
		}
	}
}

func TestRoundTripKeepsBitsAndMakesNoFormula(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t.xlsx")
	labels, numbers := []string{"=1+1", "'=a", "<b>&_x0041_"}, []float64{0.30000000000000004, -1e-300, 1.7976931348623157e308}
	written, err := table.New(table.Column{Name: "=s", Labels: labels}, table.Column{Name: "x", Numbers: numbers})
	requireNoErrors(t, err, table.WriteFile(t.Context(), path, written, Workbook{}))
	file, err := excelize.OpenFile(path)
	requireNoErrors(t, err)
	if formula, _ := file.GetCellFormula(firstSheet, "A2"); formula != "" {
		t.Errorf("the label became the formula %s", formula)
	}
	if kind, _ := file.GetCellType(firstSheet, "B3"); kind != excelize.CellTypeUnset {
		t.Errorf("a number is stored as type %d", kind)
	}
	if actual, expected := saveAndParse(t, file, ""), fmt.Sprintf("=s%q x%v", labels, numbers); actual != expected {
		t.Errorf("actual   %s\nexpected %s", actual, expected)
	}
}

func TestDamagedWorkbookIsAnError(t *testing.T) {
	_, err := table.Parse(t.Context(), []byte("PK\x03\x04 cut short"), table.ReadOptions{Workbook: Workbook{}})
	if err == nil || !strings.Contains(err.Error(), "cannot be opened") {
		t.Errorf("actual %v", err)
	}
}

// buildWorkbook returns a workbook whose sheet has a header followed by the XML in rows.
func buildWorkbook(t *testing.T, rows string) []byte {
	t.Helper()
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	const space, kinds = "http://schemas.openxmlformats.org/", "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
	const main, links = ` xmlns="` + space + `spreadsheetml/2006/main"`, `<Relationships xmlns="` + space + `package/2006/relationships">`
	for _, part := range [][2]string{
		{"[Content_Types].xml", `<Types xmlns="` + space + `package/2006/content-types"/>`},
		{"_rels/.rels", links + `<Relationship Id="a" Type="` + kinds + `/officeDocument" Target="/xl/workbook.xml"/></Relationships>`},
		{"xl/workbook.xml", `<workbook` + main + ` xmlns:r="` + kinds + `"><workbookPr date1904="1"/><sheets><sheet name="S" sheetId="7" r:id="b"/></sheets><calcPr fullCalcOnLoad="1"/></workbook>`},
		{"xl/_rels/workbook.xml.rels", links + `<Relationship Id="b" Type="` + kinds + `/worksheet" Target="worksheets/s.xml"/></Relationships>`},
		{"xl/sharedStrings.xml", `<sst` + main + `><si><r><t>le</t></r><r><rPr><b/></rPr><t>vel</t></r><rPh><t>sound</t></rPh></si><si><t>a_x000A_b_x005F_x0041_</t></si></sst>`},
		{"xl/styles.xml", `<styleSheet` + main + `><cellStyleXfs><xf numFmtId="14"/></cellStyleXfs><cellXfs><xf/><xf numFmtId="14"/><xf numFmtId="46"/><xf numFmtId="47"/></cellXfs></styleSheet>`},
		{"xl/worksheets/s.xml", `<worksheet` + main + `><sheetData><row><c t="s"><v>0</v></c><c t="inlineStr"><is><t>note</t></is></c></row>` + rows + `</sheetData></worksheet>`},
	} {
		w, err := archive.Create(part[0])
		requireNoErrors(t, err)
		_, err = io.WriteString(w, part[1])
		requireNoErrors(t, err)
	}
	requireNoErrors(t, archive.Close())
	return data.Bytes()
}

func TestCellEncodings(t *testing.T) {
	for rows, expected := range map[string]string{
		`<row><c><v>1.5</v></c><c t="s"><v>1</v></c></row>`:                                `level[1.5] note["a\nb_x0041_"]`,
		`<row r="9"><c r="A9"><f>1+1</f><v>2</v></c><c s="1"><v>100</v></c></row>`:         `level[2] note["1904-04-10"]`,
		`<row><c><v>1</v></c><c t="str"><f>""</f><v></v></c></row>`:                        `level[1] note[NaN]`,
		`<row><c><f>1</f><v>1</v></c><c t="str"><f>IF(C2="","",2*C2)</f><v></v></c></row>`: `level[1] note[NaN]`,
		`<row><c><v>1</v></c><c t="e"><f>NA()</f><v>#N/A</v></c></row>`:                    `level[1] note[NaN]`,
		`<row><c><v>1</v></c><c><f>A2</f><v/></c></row>`:                                   "cell B2: the formula =A2 was saved without its value",
		`<row><c><v>1</v></c><c t="str"><f>A2</f></c></row>`:                               "cell B2: the formula =A2 was saved without its value",
		`<row><c><v>3</v></c><c><f>2*A2</f><v>0</v></c></row>`:                             "cell B2: the formula =2*A2 was saved without its value",
		`<row><c><v>3</v></c><c><f>A2-3</f><v>0</v></c></row>`:                             "level[3] note[0]",
		`<row><c><v>1</v></c><c s="1"><v>2</v></c></row>`:                                  `note["1904-01-03"]`,
		`<row><c><v>1</v></c><c s="2"><v>100.5</v></c></row>`:                              `note["2412:00:00"]`,
		`<row><c><v>1</v></c><c s="2"><v>-0.0625</v></c></row>`:                            `note["-01:30:00"]`,
		`<row><c><v>1</v></c><c s="3"><v>366.500002893519</v></c></row>`:                   `note["1905-01-01 12:00:00.25"]`,
		`<row><c><v>1</v></c><c t="str"><f>C2</f><v>a_x005F_x0041_</v></c></row>`:          `note["a_x0041_"]`,
		`<row r="-1"><c><v>1</v></c></row>`:                                                "damaged: invalid row number -1",
		`<row><c><v>1</v></c></row><row><c><v>2`:                                           "damaged",
		strings.Repeat(`<row><c><v>1</v></c></row>`, 9000) + `<c r="XFD9"><v>1</v></c>`:    "limit",
	} {
		if actual := parseAndFormat(t, buildWorkbook(t, rows), ""); !strings.Contains(actual, expected) {
			t.Errorf("%.100s: actual %.200s, expected %s", rows, actual, expected)
		}
	}
}

func TestOversizedWorkbookIsRejectedBeforeDecompression(t *testing.T) {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	_, err := archive.CreateRaw(&zip.FileHeader{Name: "xl/workbook.xml", Method: zip.Deflate, UncompressedSize64: table.MaxFileSize + 1})
	requireNoErrors(t, err, archive.Close())
	if actual := parseAndFormat(t, data.Bytes(), ""); !strings.Contains(actual, "limit of 1 GiB") {
		t.Error(actual)
	}
}
