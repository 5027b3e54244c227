package main

import (
	"errors"
	"fmt"
	"sync"
)

type FundsError struct{ Missing float64 }

func (e FundsError) Error() string { return fmt.Sprintf("missing %.2f", e.Missing) }

type Account struct {
	mu      sync.Mutex
	Owner   string
	balance float64
}

func (a *Account) Withdraw(amount float64) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if amount > a.balance {
		return fmt.Errorf("withdrawal by %s: %w", a.Owner, FundsError{amount - a.balance})
	}
	a.balance -= amount
	return nil
}

type Savings struct {
	*Account
	Rate float64
}

func main() {
	s := Savings{&Account{Owner: "A", balance: 100}, 0.02}
	for _, amount := range []float64{30, 90} {
		var funds FundsError
		if err := s.Withdraw(amount); errors.As(err, &funds) {
			fmt.Println(err, "|", funds.Missing)
		} else {
			fmt.Printf("balance %.2f\n", s.balance*(1+s.Rate))
		}
	}
}
