# A healthy heap: each request leaves only garbage, which the next collection clears.
# The same slots fill and empty again and again, and nothing grows.
#
#   heapreel record -o out -- ruby samples/churn.rb
#   heapreel gif out -o churn.gif --fps 3

# Under `heapreel record`, a marker captions the film from here on.
def caption(text)
  require "heapreel"
  Heapreel.mark(text)
rescue LoadError
  nil
end

def serve(request)
  rows = Array.new(20) { |row| [request, "row #{row}"] }
  rows.map(&:last).size
end

caption "every request's objects die young: the heap stays level"
10.times do
  # Collecting between batches of requests, and not within them, makes each step show.
  GC.disable
  1500.times { |request| serve(request) }
  GC.enable
  GC.start(full_mark: false)
end
