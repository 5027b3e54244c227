package main

import (
	"fmt"
	"os"
)

func divideSafely(a, b int) (quotient int, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("recovered: %v", r)
		}
	}()
	return a / b, nil
}

func main() {
	if len(os.Args) > 1 {
		fmt.Println("usage: recover")
		os.Exit(1)
	}
	for i := 0; i < 3; i++ {
		defer fmt.Println("deferred", i)
	}
	fmt.Println(divideSafely(7, 2))
	fmt.Println(divideSafely(1, 0))
}
