# Fragmentation: an import fills many pages, and one record in twenty-five is kept. Ruby can give back
# only pages that are wholly empty, so those few hold them all, until GC.compact moves them together.
#
#   heapreel record -o out -- ruby samples/fragmentation.rb
#   heapreel gif out -o fragmentation.gif --picker class --class Record --fps 3

# Under `heapreel record`, a marker captions the film from here on.
def caption(text)
  require "heapreel"
  Heapreel.mark(text)
rescue LoadError
  nil
end

Record = Struct.new(:id)

caption "an import fills the heap"
records = Array.new(100_000) { |id| Record.new(id) }
GC.start

caption "4% of the records are kept, and they hold every page"
random = Random.new(1)
records.select! { random.rand < 0.04 }
3.times { GC.start }

caption "GC.compact moves them together and empties the pages"
GC.compact
5.times { GC.start }
