# Generations: a cache is filled in batches. A batch is infant at first, young once it has survived a
# collection, and old after three. When the cache is dropped, minor collections pass it by, and only
# a major one frees it.
#
#   heapreel record -o out -- ruby samples/promotion.rb
#   heapreel gif out -o promotion.gif --event start,end_mark,finish --fps 3

def caption(text) = defined?(Heapreel.mark) && Heapreel.mark(text)

def minor_collection = GC.start(full_mark: false)

Entry = Struct.new(:key)

# Make room first, so that the collections below are the only ones.
def make_room = Array.new(150_000) { Object.new }.clear

make_room
3.times { GC.start }

caption "a cache fills: each batch turns young, then old"
cache = []
6.times do
  12_000.times { |key| cache << Entry.new(key) }
  minor_collection
end
2.times { minor_collection }

caption "the cache is dropped, but minor collections skip old objects"
cache.clear
3.times { minor_collection }

caption "only a major collection frees them"
GC.start
