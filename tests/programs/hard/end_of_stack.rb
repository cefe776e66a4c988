# Collects at every depth near the end of a fiber's machine stack. each_entry recurses through C.
def dive(depth, &bottom)
  depth.zero? ? bottom.call : [1].each_entry { dive(depth - 1, &bottom) }
end

def fits?(depth, &bottom)
  Fiber.new { dive(depth, &bottom) }.resume
  true
rescue SystemStackError
  false
end

too_deep = (1..100_000).bsearch { |depth| !fits?(depth) { nil } }
p((too_deep - 10...too_deep).map { |depth| fits?(depth) { GC.start(full_mark: depth.even?) } }.uniq)
