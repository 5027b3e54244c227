package main

import (
	"encoding/csv"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
)

func main() {
	reader := csv.NewReader(strings.NewReader("name,a,b\n\"Lee, A\",1.5,2.5\nKim,3,5\n"))
	if _, err := reader.Read(); err != nil {
		log.Fatal(err)
	}
	writer := csv.NewWriter(os.Stdout)
	defer writer.Flush()
	for {
		record, err := reader.Read()
		if err == io.EOF {
			break
		}
		if err != nil {
			log.Fatal(err)
		}
		a, _ := strconv.ParseFloat(record[1], 64)
		b, _ := strconv.ParseFloat(record[2], 64)
		writer.Write([]string{record[0], strconv.FormatFloat((a+b)/2, 'f', 2, 64)})
	}
}
