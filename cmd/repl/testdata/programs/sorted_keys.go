package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

type Metal struct {
	Name    string
	Density float64
}

func main() {
	densities := map[string]float64{"iron": 7.87, "copper": 8.96, "zinc": 7.14, "nickel": 8.9}
	var metals []Metal
	for _, name := range slices.Sorted(maps.Keys(densities)) {
		metals = append(metals, Metal{name, densities[name]})
	}
	fmt.Println(metals)
	slices.SortFunc(metals, func(a, b Metal) int {
		return cmp.Or(cmp.Compare(b.Density, a.Density), cmp.Compare(a.Name, b.Name))
	})
	fmt.Println(metals)
	clone := maps.Clone(densities)
	delete(clone, "zinc")
	fmt.Println(len(clone), len(densities))
}
