# Generations: a cache is filled in batches. A batch is infant at first, young once it has survived a
# collection, and old after three. When the cache is dropped, minor collections pass it by, and only
# a major one frees it.
#
#   heapreel record -o out -- ruby samples/promotion.rb
#   heapreel gif out -o promotion.gif --fps 4

# Under `heapreel record`, a marker captions the film from here on.
def caption(text)
  require "heapreel"
  Heapreel.mark(text)
rescue LoadError
  nil
end

# Ruby starts no collection by itself here, so that each step shows.
def collect(major: false)
  GC.enable
  GC.start(full_mark: major)
  GC.disable
end

Entry = Struct.new(:key)

caption "a cache fills: each batch turns young, then old"
collect(major: true)
cache = []
6.times do
  15_000.times { |key| cache << Entry.new(key) }
  collect
end
2.times { collect }
# Else Ruby, seeing so many more old objects, might make one of the next collections major.
collect(major: true)

caption "the cache is dropped, but minor collections skip old objects"
cache.clear
3.times { collect }

caption "only a major collection frees them"
collect(major: true)
