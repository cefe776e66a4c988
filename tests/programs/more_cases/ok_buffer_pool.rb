# Healthy: a pool gains a buffer whenever more are in use at once than ever before, up to 24. That happens ever more
# rarely, and not at all in the second half. After trilogy-libraries/trilogy#214.
require_relative "../cases/serve"
class BufferPool
  def initialize = @idle = []

  def with(count)
    buffers = Array.new(count) { @idle.pop || "b" * 500_000 }
    yield buffers
    @idle.concat(buffers)
  end
end
POOL = BufferPool.new
random = Random.new(5)
50_000.times do |i|
  busiest = [Math.sqrt(i / 35.0).floor + 1, 24].min
  POOL.with(random.rand(1..busiest)) { |buffers| buffers.last.setbyte(0, serve(i).size % 128) }
end
