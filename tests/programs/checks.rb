# What the test programs share: just enough of a test framework to start quickly on every Ruby. It keeps to Ruby 2.6,
# for JRuby. A failed check ends the program, whose last line must say "all checked".
#
# A program may wait as it likes. The Rust harness kills one that hangs, and shows the name of the check it was in.

# Runs a block in an empty folder.
def check(name, &block)
  puts name
  folder = "#{name.gsub(/\W+/, "-")}-#{Process.pid}"
  Dir.mkdir(folder)
  Dir.chdir(folder, &block)
end

def assert(truth, about = nil)
  truth || raise("not true: #{about.inspect}")
end

def same(expected, found)
  expected == found || raise("expected #{expected.inspect}, found #{found.inspect}")
end

# `pattern` is a Range, a Regexp or a class.
def matches(pattern, found)
  pattern === found || raise("expected #{pattern.inspect}, found #{found.inspect}") # rubocop:disable Style/CaseEquality
end

def raises(kind, words = "")
  yield
rescue kind => e
  assert e.instance_of?(kind) && e.message.include?(words), e
else
  raise "no #{kind} was raised"
end

def in_child
  pid = fork do
    yield
    exit
  end
  assert Process.wait2(pid).last.success?
  pid
end

def churn(objects = 200_000)
  objects.times { Object.new }
end

$stdout.sync = true
