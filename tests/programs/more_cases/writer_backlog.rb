# A writer thread sends four messages while five are queued. Each is sent in its turn, but the backlog only grows.
# After wistia/nsq-ruby#41.
require_relative "../cases/serve"
class Producer
  def initialize
    @write_queue = Queue.new
    @writable = SizedQueue.new(1)
    socket = File.open(File::NULL, "w")
    Thread.new { loop { @writable.pop.times { socket.write(@write_queue.pop) } } }
  end

  def publish(topic, body)
    @write_queue << "PUB #{topic}\n".ljust(2000, body) # the cause
  end

  def window_opened(messages) = @writable << messages
end
PRODUCER = Producer.new
50_000.times do |i|
  PRODUCER.publish("orders", serve(i))
  PRODUCER.window_opened(80) if i % 100 == 99
end
