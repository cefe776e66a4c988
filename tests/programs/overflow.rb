# Runs a block whose machine stack overflows, and gives the exception's class.
#
# Ruby itself hangs if the stack ends inside malloc, and aborts if it ends inside a collection. So the block gets
# enough free slots to need neither a new page nor a cycle. Each hundredth object stays, and keeps its page.
def overflow
  was_disabled = GC.disable
  kept = Array.new(30_000) { String.new("[") }.each_slice(100).map(&:first)
  GC.start
  yield
rescue SystemStackError => e
  e.class
ensure
  kept.clear
  GC.enable unless was_disabled
end
