# Healthy: every wrapper goes into a cache that is never cleared, but the cache is weak.
# After protocolbuffers/protobuf#8341.
require_relative "../cases/serve"
class Message
  CACHE = ObjectSpace::WeakMap.new

  def self.wrap(address) = CACHE[address] ||= new(address)

  def initialize(address) = @bytes = "message #{address}".ljust(1000)
end
in_flight = Array.new(1500)
50_000.times do |i|
  serve(i)
  in_flight[i % in_flight.size] = Message.wrap(i * 16)
end
