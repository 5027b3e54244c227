package main

import (
	"fmt"
	"strings"
)

const n = 6

func main() {
	var columns [n]int
	count := 0
	var solve func(row int)
	solve = func(row int) {
		if row == n {
			if count++; count == 1 {
				var sb strings.Builder
				for _, c := range columns {
					sb.WriteString(strings.Repeat(".", c) + "Q" + strings.Repeat(".", n-c-1))
					sb.WriteByte('\n')
				}
				fmt.Print(sb.String())
			}
			return
		}
	next:
		for c := 0; c < n; c++ {
			for r := 0; r < row; r++ {
				if d := columns[r] - c; d == 0 || d == row-r || d == r-row {
					continue next
				}
			}
			columns[row] = c
			solve(row + 1)
		}
	}
	solve(0)
	fmt.Println(count, "solutions")
}
