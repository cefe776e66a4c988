# The collector is off during each request, and an exception skips switching it on. So it stays off all through an
# outage, until a request succeeds again. After sanger/sequencescape#56.
require_relative "../cases/serve"
class Unavailable < StandardError; end
def without_gc
  GC.disable
  yield
  GC.enable
end
50_000.times do |i|
  without_gc do
    serve(i)
    raise Unavailable if (30_000...42_000).cover?(i)
  end
  Array.new(20) { |n| "header #{n}" }
rescue Unavailable
  next
end
