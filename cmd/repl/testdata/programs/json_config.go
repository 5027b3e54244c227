package main

import (
	"encoding/json"
	"fmt"
	"log"
)

type Sensor struct {
	Name     string    `json:"name"`
	Gain     float64   `json:"gain,omitempty"`
	Readings []float64 `json:"readings"`
	Secret   string    `json:"-"`
}

type Config struct {
	SiteName string   `json:"site_name"`
	Sensors  []Sensor `json:"sensors"`
}

func main() {
	input := []byte(`{"site_name":"north","sensors":[{"name":"a","gain":1.5,"readings":[1,2]},{"name":"b","readings":[3]}]}`)
	var config Config
	if err := json.Unmarshal(input, &config); err != nil {
		log.Fatalf("decoding: %v", err)
	}
	fmt.Printf("%+v\n", config)
	config.Sensors[0].Secret = "hidden"
	output, err := json.MarshalIndent(config, "", "  ")
	if err != nil {
		panic(err)
	}
	fmt.Println(string(output))
}
