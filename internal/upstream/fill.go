package upstream

// Fill reads the body before any call is made, until it has ended or more than limit bytes are kept. It returns what is
// kept, all of which is still sent.
func (u *Upload) Fill(limit int) (body []byte, whole bool, err error) {
	for !u.read && u.err == nil && len(u.kept) <= limit {
		u.take(u.source.Next())
	}
	return u.kept, u.read && len(u.kept) <= limit, u.err
}
