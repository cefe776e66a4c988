# Leaks 64 MiB in each of five ways, beside much that does not leak. Each method is called often enough to be compiled.
require ARGV.first
ROUNDS = 64
BLOCKS = 256
BYTES = 4096
KEPT = [] # rubocop:disable Style/MutableConstant

def strings = BLOCKS.times { KEPT << ("s" * BYTES) }
def in_c = Leaky.leak(BLOCKS, BYTES)
def through_ruby = Leaky.leak_through_ruby(BLOCKS, BYTES)
def on_thread = Leaky.leak_on_thread(BLOCKS, BYTES)
def without_gvl = Leaky.leak_without_gvl(BLOCKS, BYTES)
def innocent = Leaky.churn(20, BYTES) && Array.new(BLOCKS) { "i" * BYTES }

ROUNDS.times do
  strings
  in_c
  innocent
  through_ruby
  on_thread
  without_gvl
end
