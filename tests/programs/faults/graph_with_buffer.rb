# A paused fiber holds one of the VM's temporary buffers (imemo tmpbuf) while the graph is taken.
PAIRS = Array.new(2000) { |index| index }.permutation(2)
p PAIRS.next
