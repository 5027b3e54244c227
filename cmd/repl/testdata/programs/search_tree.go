package main

import "fmt"

type Node struct {
	Key         int
	Left, Right *Node
}

func (n *Node) Insert(key int) *Node {
	if n == nil {
		return &Node{Key: key}
	}
	if key < n.Key {
		n.Left = n.Left.Insert(key)
	} else {
		n.Right = n.Right.Insert(key)
	}
	return n
}

func (n *Node) Walk(visit func(int)) {
	if n == nil {
		return
	}
	n.Left.Walk(visit)
	visit(n.Key)
	n.Right.Walk(visit)
}

func main() {
	var root *Node
	for _, key := range []int{50, 30, 70, 20, 40, 60, 80} {
		root = root.Insert(key)
	}
	root.Walk(func(key int) { fmt.Print(key, " ") })
	fmt.Println()
}
