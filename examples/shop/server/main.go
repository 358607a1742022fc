// Command server is the port of the shop's /price route.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"net/http"
	"strconv"

	"graft/examples/shop/pricing"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:6000", "the `address` to serve")
	flag.Parse()
	http.HandleFunc("GET /price", func(w http.ResponseWriter, r *http.Request) {
		cents, _ := strconv.Atoi(r.FormValue("cents"))
		quantity, _ := strconv.Atoi(r.FormValue("quantity"))
		total, err := pricing.Total(pricing.Order{Cents: cents, Quantity: quantity})
		reply := map[string]any{"total": total}
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			w.WriteHeader(http.StatusBadRequest)
			reply = map[string]any{"error": err.Error()}
		}
		_ = json.NewEncoder(w).Encode(reply)
	})
	log.Fatal(http.ListenAndServe(*listen, nil))
}
