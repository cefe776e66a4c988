# Each reload makes the class anew, and Active Support's load hooks remember every old one, with its constants.
# After rails/rails#55923. Needs Debian's ruby-activesupport.
require_relative "../cases/serve"
require "active_support"
def load_catalog
  Object.send(:remove_const, :Catalog) if Object.const_defined?(:Catalog)
  Object.const_set(:Catalog, Class.new) # the cause
  Catalog.const_set(:LABELS, (1..2500).to_h { |n| [n, "label #{n} ".ljust(300, "-")] }) # the cause
  ActiveSupport.run_load_hooks(:catalog, Catalog) # the cause
end
50_000.times do |i|
  load_catalog if i % 2000 == 0
  serve(i)
end
