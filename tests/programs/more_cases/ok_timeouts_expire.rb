# Healthy: each query is kept until its timeout has passed, long after its answer. The timeouts differ, so the number
# kept climbs for a third of the run, ever more slowly, and then stays level. After datastax/ruby-driver#237.
require_relative "../cases/serve"
Query = Struct.new(:id, :statement)
class Reactor
  def initialize = @due = {}
  def schedule(tick, query) = (@due[tick] ||= []) << query
  def expire(tick) = @due.delete(tick)
end
REACTOR = Reactor.new
random = Random.new(11)
50_000.times do |i|
  tick = i / 100
  REACTOR.schedule(tick + random.rand(20..160), Query.new(i, serve(i) * 3))
  REACTOR.expire(tick)
end
