package migration

// SkipDeclined is the reason for a request that Go left to legacy. It is public, as the other reasons are.
const SkipDeclined Skip = "declined"
