package main

import (
	"fmt"
	"math"
)

type Shape interface {
	Area() float64
	Perimeter() float64
}

type Rectangle struct{ Width, Height float64 }
type Circle struct{ Radius float64 }

func (r Rectangle) Area() float64      { return r.Width * r.Height }
func (r Rectangle) Perimeter() float64 { return 2 * (r.Width + r.Height) }
func (c Circle) Area() float64         { return math.Pi * c.Radius * c.Radius }
func (c Circle) Perimeter() float64    { return 2 * math.Pi * c.Radius }

var _ Shape = (*Circle)(nil)

func main() {
	for _, s := range []Shape{Rectangle{3, 4}, Circle{1.5}} {
		fmt.Printf("%T %v area=%.3f perimeter=%.3f\n", s, s, s.Area(), s.Perimeter())
		switch v := s.(type) {
		case Circle:
			fmt.Println("radius", v.Radius)
		default:
			fmt.Println("not round")
		}
	}
}
