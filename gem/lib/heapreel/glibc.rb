# frozen_string_literal: true

# Raises LoadError if this system's C library cannot run the gem's native files. A gem's platform cannot name a
# version of glibc, so RubyGems installs it all the same.
require "etc"

floor = File.join(__dir__, "glibc.txt")
return unless File.exist?(floor)

needed = File.read(floor)
found = begin
  Etc.confstr(Etc::CS_GNU_LIBC_VERSION)
rescue NameError, SystemCallError
  # Other C libraries do not know that name.
  nil
end
numbers = ->(version) { version.to_s.scan(/\d+/).first(2).map(&:to_i) }
if (numbers.call(found) <=> numbers.call(needed)).negative?
  raise LoadError, "this gem needs glibc #{needed} or later, and this system has #{found || "another C library"}; " \
                   "build it here with `make gem`#{", or use one from `make dist`" if found}"
end
