package model

import "testing"

func TestNames(t *testing.T) {
	for name, wanted := range map[string]string{
		"TotalPrice": "total_price", "HTTPServer": "http_server", "UserIDs": "user_ids", "IDsOf": "ids_of", "ParseIPv6": "parse_ipv6",
		"X": "x", "URL": "url", "Sum256": "sum256", "Int64Val": "int64_val", "UTF8String": "utf8_string", "O_RDONLY": "o_rdonly",
		"TLS_AES_128_GCM": "tls_aes_128_gcm", "IsNaN": "is_nan", "NaN": "nan", "IPv4Mask": "ipv4_mask", "NewV7": "new_v7", "JSONIsValid": "json_is_valid", "HTTPAsText": "http_as_text",
		"APIsOf": "apis_of", "RootCAsFile": "root_cas_file", "camelCase": "camel_case", "Über": "u00dcber",
	} {
		if got := Snake(name); got != wanted {
			t.Errorf("Snake(%q) = %q, wanted %q", name, got, wanted)
		}
	}
	if got := Upper("MaxItems") + " " + Camel("price_list") + " " + Camel("_md5_"); got != "MAX_ITEMS PriceList Md5" {
		t.Error(got)
	}
}

func TestScopeAddsUnderscores(t *testing.T) {
	scope := NewScope("if else", "for")
	for _, step := range [][2]string{{"for", "for_"}, {"for_", "for__"}, {"free", "free"}, {"free", "free_"}} {
		if got := scope.Take(step[0]); got != step[1] {
			t.Errorf("Take(%q) = %q, wanted %q", step[0], got, step[1])
		}
	}
}
