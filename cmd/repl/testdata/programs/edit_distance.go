package main

import (
	"fmt"
	"regexp"
	"unicode/utf8"
)

var wordPattern = regexp.MustCompile(`\pL+`)

func computeDistance(s, t string) int {
	a, b := []rune(s), []rune(t)
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		d[i][0] = i
	}
	for j := range d[0] {
		d[0][j] = j
	}
	for i := 1; i <= len(a); i++ {
		for j := 1; j <= len(b); j++ {
			cost := 1
			if a[i-1] == b[j-1] {
				cost = 0
			}
			d[i][j] = min(d[i-1][j]+1, d[i][j-1]+1, d[i-1][j-1]+cost)
		}
	}
	return d[len(a)][len(b)]
}

func main() {
	for _, word := range wordPattern.FindAllString("sitting, mitten & kätzchen", -1) {
		fmt.Printf("%q (%d runes): %d\n", word, utf8.RuneCountInString(word), computeDistance("kitten", word))
	}
}
