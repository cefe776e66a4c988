# frozen_string_literal: true

# Checks that native files need nothing but Ruby and a glibc of some version:
#
#   ruby gem/floor.rb 2.17 heapreel heapreel_recorder.so

require_relative "elf"

# The oldest glibc that files are to run on.
class Floor
  # glibc's own, and the unwinder, which every system with glibc has.
  LIBRARIES = /\A(lib(c|dl|m|pthread|rt|util|gcc_s)|ld-linux[-\w]*)\.so\b/
  RUBY_SYMBOLS = /\A(rb|ruby)_/

  def initialize(version)
    @version = Gem::Version.new(version)
  end

  # Ends the process, with a line for each fault, unless all the files keep to it.
  def check(paths)
    lines = paths.flat_map { |path| faults(path).map { |fault| "#{File.basename(path)} #{fault}" } }
    abort lines.join("\n") if lines.any?
  end

  private

  def faults(path)
    elf = Elf.read(path) or return ["is no 64-bit ELF file"]
    glibc = elf.glibc or return ["is not linked to glibc"]
    [*("needs glibc #{glibc}, which is later than #{@version}" if glibc > @version),
     *elf.libraries.grep_v(LIBRARIES).map { |name| "needs #{name}, which a system may lack" },
     *elf.unresolved_symbols.grep_v(RUBY_SYMBOLS).map { |name| "needs #{name}, which its glibc does not have" },
     *elf.search_paths.map { |folder| "looks for libraries in #{folder}" }]
  end
end

if $PROGRAM_NAME == __FILE__
  abort "usage: ruby gem/floor.rb GLIBC_VERSION FILE..." if ARGV.size < 2
  version, *paths = ARGV
  Floor.new(version).check(paths)
  paths.each { |path| puts "#{path} needs glibc #{Elf.read(path).glibc}" }
end
