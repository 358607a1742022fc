// Package pricing is the port of total in shop.psgi, line by line. Draft has the bug that such a port brings, and Total has not.
package pricing

import "errors"

// Order is a basket, or a refund if its quantity is below zero.
type Order struct {
	User            string
	Cents, Quantity int
}

// ErrEmpty is returned for an order of nothing.
var ErrEmpty = errors.New("the order is empty")

// Draft rounds an order's total down to five cents, as the first attempt did. Go's % takes the sign of its left side and
// Perl's that of its right, so a refund comes out five cents short.
func Draft(o Order) (int, error) {
	if o.Quantity == 0 {
		return 0, ErrEmpty
	}
	total := o.Cents * o.Quantity
	return total - total%5, nil
}

// Total is Draft, mended.
func Total(o Order) (int, error) {
	if o.Quantity == 0 {
		return 0, ErrEmpty
	}
	total := o.Cents * o.Quantity
	return total - (total%5+5)%5, nil
}
