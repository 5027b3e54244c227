package main

import "fmt"

type Weekday int

const (
	Sunday Weekday = iota
	Monday
	Tuesday
	Wednesday
)

var names = [...]string{"Sunday", "Monday", "Tuesday", "Wednesday"}

func (d Weekday) String() string { return names[d] }

var total = double + 1
var double = 2 * base
var base = len(names)

var opening map[Weekday]int

func init() { opening = map[Weekday]int{Monday: 9} }
func init() { opening[Wednesday] = 10 }

func main() {
	fmt.Println(total, Tuesday, []Weekday{Sunday, Monday}, opening)
	for d := Sunday; d <= Wednesday; d++ {
		switch hour, ok := opening[d]; {
		case ok:
			fmt.Printf("%v (%d) opens at %02d:00\n", d, d, hour)
		default:
			fmt.Printf("%s is closed\n", d)
		}
	}
}
