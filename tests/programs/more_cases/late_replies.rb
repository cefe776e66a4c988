# Callers take their replies out of a table. One in twenty-five, at random, has timed out by then and never does.
# After simonx1/ruby-mcp-client#144.
require_relative "../cases/serve"
class Transport
  def initialize
    @pending = {}
    @callers = []
    @random = Random.new(7)
  end

  def receive(id)
    @pending[id] = { id: id, result: "r" * @random.rand(500..9000) } # the cause
    @callers << id unless @random.rand(25) == 0
  end

  def wake_callers
    @pending.delete(@callers.delete_at(@random.rand(@callers.size))) while @callers.size > 200
  end
end
module Client
  def self.transport = @transport ||= Transport.new
end
50_000.times do |i|
  serve(i)
  Client.transport.receive(i)
  Client.transport.wake_callers
end
