# Cancelled timers leave the queue only from its front, where one far-off timer stands. They come in bursts.
# After socketry/io-event#180.
require_relative "../cases/serve"
class Timers
  class Handle
    attr_reader :block

    def initialize(time, block)
      @time = time
      @block = block
    end

    def cancel = @block = nil
  end

  def initialize = @scheduled = []

  def after(time, &block)
    Handle.new(time, block).tap { |handle| @scheduled << handle } # the cause
  end

  def prune
    @scheduled.shift while @scheduled.any? && !@scheduled.first.block
  end
end
TIMERS = Timers.new
TIMERS.after(3600) { :heartbeat }
random = Random.new(3)
burst = 1000
50_000.times do |i|
  serve(i)
  next unless i == burst

  burst += random.rand(1500..5000)
  random.rand(5000..20_000).times { TIMERS.after(7200 + i) { raise "timed out" }.cancel }
  TIMERS.prune
end
