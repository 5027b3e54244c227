// Iterators, formatting and library interfaces, as whole programs use them.
package main

import (
	"bufio"
	"bytes"
	"container/heap"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"iter"
	"log"
	"maps"
	"math/big"
	"os"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"
	"time"
)

func countTo(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		defer fmt.Print("end ")
		for i := range n {
			if !yield(i) {
				return
			}
		}
	}
}

func findProduct(target int) (a, b int) {
	defer func() { b *= 10 }()
outer:
	for i := range countTo(9) {
		for j := range countTo(9) {
			switch {
			case j > i:
				continue outer
			case j == 1:
				continue
			case i*j == target:
				return i, j
			case i == 7:
				break outer
			}
		}
	}
	return -1, -1
}

type Color string
type Level int

const (
	Low Level = iota + 1
	High
)

var levelNames = map[Level]string{Low: "low", High: "high"}

func (l Level) String() string { return levelNames[l] }

type names []string

func (n *names) String() string     { return strings.Join(*n, "+") }
func (n *names) Set(s string) error { *n = append(*n, s); return nil }

type counter struct{ n int }

func (c *counter) Write(p []byte) (int, error) { c.n += len(p); return len(p), nil }

type intHeap []int

func (h intHeap) Len() int           { return len(h) }
func (h intHeap) Less(i, j int) bool { return h[i] < h[j] }
func (h intHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *intHeap) Push(x any)        { *h = append(*h, x.(int)) }
func (h *intHeap) Pop() any          { x := (*h)[len(*h)-1]; *h = (*h)[:len(*h)-1]; return x }

type point struct{ X, Y int }

type registry struct {
	sync.Mutex
	Points map[string]point `json:"points"`
}

var (
	quotient, remainder = divide(17, 5)
	shared              registry
	table               [3][2]float64
	hook                func(int) int
	total               big.Int
	_                   = fmt.Sprint()
)

func divide(a, b int) (int, int) { return a / b, a % b }

func main() {
	fmt.Println(findProduct(6))
	fmt.Println(findProduct(11))
	var closures []func() int
	for key, n := range maps.All(map[string]int{"a": 1}) {
		closures = append(closures, func() int { return n + len(key) })
	}
	for i, x := range slices.Backward([]int{5, 6}) {
		closures = append(closures, func() int { return i * x })
	}
	for word := range strings.FieldsSeq("x y") {
		fmt.Print(word, closures[0](), closures[1](), closures[2](), "\n")
	}
	fmt.Print(Color("red"), Color("blue"), 1, High, "\n")
	fmt.Printf("%T %T %T %5v|%-4d|%q %x %6.2f%%\n", High, &point{}, []Color{}, High, Low, Color("a"), Color("a"), 2.5)
	fmt.Printf("%v %+v %v %v\n", &point{1, 2}, []point{{3, 4}}, map[point]Level{{1, 2}: Low}, levelNames)
	fmt.Printf("%[2]v %[1]T %#[1]v\n", point{1, 2}, Low)

	var list names
	flags := flag.NewFlagSet("x", flag.ContinueOnError)
	flags.Var(&list, "n", "")
	timeout := flags.Duration("t", time.Second, "")
	fmt.Println(flags.Parse([]string{"-n", "a", "-n=b", "-t", "90s"}), &list, *timeout)

	var c counter
	log.New(&c, "p ", 0).Printf("%d", 123)
	h := &intHeap{5, 2}
	heap.Init(h)
	heap.Push(h, 3)
	fmt.Println(c.n, heap.Pop(h), *h, h)
	sort.Sort(sort.Reverse(*h))

	shared.Lock()
	decoder := json.NewDecoder(bytes.NewBufferString(`{"points":{"a":{"x":1}}}`))
	decoder.DisallowUnknownFields()
	fmt.Println(decoder.Decode(&shared), shared.Points, *h)
	shared.Unlock()
	json.NewEncoder(os.Stdout).Encode(&shared)

	_, err := strconv.Atoi("x")
	var numberErr *strconv.NumError
	fmt.Println(errors.As(fmt.Errorf("%w", err), &numberErr), numberErr.Func)
	var level Level
	fmt.Sscan("2", &level)
	total.Exp(big.NewInt(2), big.NewInt(70), nil)
	fmt.Println(level, quotient, remainder, table, hook == nil, &total, new(big.Float).SetPrec(80).Sqrt(big.NewFloat(2)).Text('f', 20))
	fmt.Println(time.Date(2024, time.March, 1, 0, 0, 0, 0, time.UTC).AddDate(0, 0, -1).Format(time.DateOnly))
	w := bufio.NewWriter(os.Stdout)
	defer w.Flush()
	os.Stdout.WriteString("direct\n")
	fmt.Fprintln(w, "buffered")
}
