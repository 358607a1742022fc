package limit

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// The keys in Redis. A login counter is two sorted sets of attempts, scored by when they expire. The number is the format's.
const (
	prefix      = "graft:limit:1:"
	epochKey    = prefix + "epoch"    // random, and so different after Redis has lost its memory
	lockoutsKey = prefix + "lockouts" // counters, scored by the end of their lockouts
	failedKey   = prefix + "failed:"
	underWayKey = prefix + "under-way:"
	rateKey     = prefix + "rate:"
)

// shared is the counts in Redis. Every change to a login counter can be repeated, as a client that lost an answer will.
type shared struct{ *redis.Client }

const helpers = `
local function add(key, expires, member)
	redis.call('ZADD', key, expires, member)
	redis.call('PEXPIREAT', key, redis.call('ZRANGE', key, -1, -1, 'WITHSCORES')[2])
end
local function lockedUntil(failed, limit, now)
	redis.call('ZREMRANGEBYSCORE', failed, '-inf', now)
	return tonumber(redis.call('ZRANGE', failed, -limit, -limit, 'WITHSCORES')[2] or 0)
end
`

// Both scripts take the lockouts and each counter's two sets as KEYS, and as ARGV five values and each counter's name and limit.
var beginScript = redis.NewScript(helpers + `
local now, id, expires, answer = ARGV[1], ARGV[2], ARGV[3], 0
for k = 2, #KEYS, 2 do
	local failed, underWay, limit = KEYS[k], KEYS[k+1], tonumber(ARGV[k+5])
	redis.call('ZREMRANGEBYSCORE', underWay, '-inf', now)
	redis.call('ZREM', underWay, id)
	local locked = lockedUntil(failed, limit, now)
	if locked > 0 then
		answer = math.max(answer, locked)
	elseif answer == 0 and redis.call('ZCARD', failed) + redis.call('ZCARD', underWay) >= limit then
		answer = -1
	end
end
if answer == 0 then
	for k = 3, #KEYS, 2 do add(KEYS[k], expires, id) end
end
return answer`)

var endScript = redis.NewScript(helpers + `
local now, id, expires, outcome, spelling, began = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5], {}
for k = 2, #KEYS, 2 do
	local failed, locked = KEYS[k], 0
	redis.call('ZREM', KEYS[k+1], id)
	if outcome == '1' then
		add(failed, expires, id)
		locked = lockedUntil(failed, tonumber(ARGV[k+5]), now)
	elseif outcome == '2' and k > 2 then
		for _, other in ipairs(redis.call('ZRANGE', failed, 0, -1)) do
			if other:sub(1, #spelling) == spelling then redis.call('ZREM', failed, other) end
		end
	end
	if locked > 0 then
		redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
		add(KEYS[1], string.format('%.0f', locked), ARGV[k+4])
	end
	table.insert(began, locked)
end
return began`)

var restoreScript = redis.NewScript(helpers + `
add(KEYS[2], ARGV[2], ARGV[1])
redis.call('ZREM', KEYS[3], ARGV[1])
if ARGV[4] ~= '0' then add(KEYS[1], ARGV[4], ARGV[3]) end
return 0`)

func (s shared) run(ctx context.Context, script *redis.Script, a *Attempt, now int64, lasts time.Duration, outcome Outcome) *redis.Cmd {
	keys, args := []string{lockoutsKey}, []any{now, a.id, now + lasts.Milliseconds(), int(outcome), a.spelling}
	for _, c := range a.counters {
		keys, args = append(keys, failedKey+c.name, underWayKey+c.name), append(args, c.name, c.limit)
	}
	return script.Run(ctx, s, keys, args...)
}

func (s shared) begin(ctx context.Context, a *Attempt, now int64) (int64, error) {
	return s.run(ctx, beginScript, a, now, a.rule.Lease, Undecided).Int64()
}

func (s shared) end(ctx context.Context, a *Attempt, outcome Outcome, now int64) ([]int64, error) {
	return s.run(ctx, endScript, a, now, a.rule.Window, outcome).Int64Slice()
}

func (s shared) restore(ctx context.Context, failures []failure) error {
	_, err := s.Pipelined(ctx, func(p redis.Pipeliner) error {
		for _, f := range failures {
			restoreScript.Eval(ctx, p, []string{lockoutsKey, failedKey + f.counter, underWayKey + f.counter}, f.id, f.expires, f.counter, f.locked)
		}
		return nil
	})
	return err
}

// epoch writes even when there is one, so that a Redis which is full or read-only is held to be away.
func (s shared) epoch(ctx context.Context, fresh string) (string, error) {
	if err := s.SetArgs(ctx, epochKey, fresh, redis.SetArgs{Mode: "NX"}).Err(); err != nil && err != redis.Nil { //nolint:errorlint // never wrapped
		return "", err
	}
	return s.Get(ctx, epochKey).Result()
}

func (s shared) lockouts(ctx context.Context, now int64) (all []Lockout, err error) {
	members, err := s.ZRevRangeByScoreWithScores(ctx, lockoutsKey, &redis.ZRangeBy{Min: "(" + strconv.FormatInt(now, 10), Max: "+inf", Count: maxListed}).Result()
	for _, m := range members {
		counter, _ := m.Member.(string)
		all = append(all, lockoutOf(counter, int64(m.Score)))
	}
	return all, err
}

func (s shared) lift(ctx context.Context, counter string) (had bool, err error) {
	removed, err := s.Del(ctx, failedKey+counter, underWayKey+counter).Result()
	if err == nil {
		err = s.ZRem(ctx, lockoutsKey, counter).Err()
	}
	return removed > 0, err
}

// takeScript is rates.take in microseconds, by Redis's clock, since those of replicas may differ by more than a burst lasts.
var takeScript = redis.NewScript(`
local time, interval, burst = redis.call('TIME'), tonumber(ARGV[1]), tonumber(ARGV[2])
local now = time[1] * 1000000 + time[2]
local debt = math.max(tonumber(redis.call('GET', KEYS[1]) or 0) - now, 0)
if debt + interval > burst then return {0, debt} end
debt = debt + interval
redis.call('SET', KEYS[1], string.format('%.2f', now + debt), 'PX', math.ceil(debt / 1000))
return {1, debt}`)

// take reports whether a request may go on, and how far ahead of its rate the key then is.
func (s shared) take(ctx context.Context, r *Rate, key uint64) (ok bool, debt time.Duration, err error) {
	answer, err := takeScript.Run(ctx, s, []string{rateKey + strconv.FormatUint(key, 36)}, float64(r.interval)/1e3, float64(r.burst)/1e3).Int64Slice()
	if err != nil {
		return false, 0, err
	}
	return answer[0] == 1, time.Duration(answer[1]) * time.Microsecond, nil
}
