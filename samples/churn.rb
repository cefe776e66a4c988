# A healthy heap: each request leaves only garbage, which the next collection clears.
# The same slots fill and empty again and again, and nothing grows.
#
#   heapreel record -o out -- ruby samples/churn.rb
#   heapreel gif out -o churn.gif

def caption(text) = defined?(Heapreel.mark) && Heapreel.mark(text)

def serve(request)
  rows = Array.new(20) { |row| [request, "row #{row}"] }
  rows.map(&:last).size
end

GC.start
caption "every request's objects die young: the heap stays level"
1200.times { |request| serve(request) }
GC.start
