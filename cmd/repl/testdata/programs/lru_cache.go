package main

import (
	"container/list"
	"fmt"
)

type entry struct {
	key   string
	value int
}

type Cache struct {
	capacity int
	order    *list.List
	items    map[string]*list.Element
}

func NewCache(capacity int) *Cache {
	return &Cache{capacity: capacity, order: list.New(), items: make(map[string]*list.Element)}
}

func (c *Cache) Get(key string) (int, bool) {
	if e, ok := c.items[key]; ok {
		c.order.MoveToFront(e)
		return e.Value.(*entry).value, true
	}
	return 0, false
}

func (c *Cache) Put(key string, value int) {
	if c.order.Len() == c.capacity {
		oldest := c.order.Back()
		delete(c.items, c.order.Remove(oldest).(*entry).key)
	}
	c.items[key] = c.order.PushFront(&entry{key, value})
}

func main() {
	cache := NewCache(2)
	cache.Put("a", 1)
	cache.Put("b", 2)
	cache.Get("a")
	cache.Put("c", 3)
	fmt.Println(cache.Get("a"))
	fmt.Println(cache.Get("b"))
}
