# frozen_string_literal: true

# What a 64-bit, little-endian ELF file asks of the system that loads it. It is read here so that building a gem
# needs no binutils, and none for another processor.
class Elf
  Section = Struct.new(:type, :bytes, :link, :info)
  DYNAMIC = 6
  DYNAMIC_SYMBOLS = 11
  VERSIONS_NEEDED = 0x6fff_fffe
  SYMBOL_VERSIONS = 0x6fff_ffff

  PROCESSORS = { 62 => "x86_64", 183 => "aarch64" }.freeze
  # The versions of glibc's that are named for a feature, and the first release with each.
  FEATURES = { "ABI_DT_RELR" => "2.36" }.freeze

  # nil for a file of another format.
  def self.read(path)
    bytes = File.binread(path)
    new(bytes) if bytes.start_with?("\x7fELF\x02\x01".b)
  end

  # As a gem's platform names it; nil if it is unknown.
  attr_reader :processor

  def initialize(bytes)
    machine, table, entry_size, count = bytes.unpack("@18 S< @40 Q< @58 S< S<")
    @processor = PROCESSORS[machine]
    @sections = Array.new(count) do |index|
      type, offset, size, link, info = bytes.unpack("x4 L< x16 Q< Q< L< L<", offset: table + (index * entry_size))
      Section.new(type, bytes.byteslice(offset, size), link, info)
    end
  end

  # The oldest glibc that has every version which the file needs; nil if it needs none.
  def glibc
    names = needed_versions.filter_map { |name| name[/\AGLIBC_(.*)/, 1] }
    names.map do |name|
      release = FEATURES.fetch(name, name)
      release.match?(/\A\d/) ? Gem::Version.new(release) : raise("no release of glibc is known to have GLIBC_#{name}")
    end.max
  end

  def libraries = dynamic_texts(1)

  # DT_RPATH and DT_RUNPATH.
  def search_paths = dynamic_texts(15, 29)

  # The symbols that must come from elsewhere, and that no library had when the file was linked. A shared library may
  # have such, so a function that is too new for its glibc shows here and not in `glibc`.
  def unresolved_symbols
    symbols = section(DYNAMIC_SYMBOLS) or return []
    versions = section(SYMBOL_VERSIONS)&.bytes&.unpack("S<*") || []
    (0...symbols.bytes.size / 24).filter_map do |index|
      name, kind, defined_in = symbols.bytes.unpack("L< C x S<", offset: index * 24)
      is_global = kind >> 4 == 1
      text(symbols, name) if is_global && defined_in.zero? && versions.fetch(index, 0) < 2
    end
  end

  private

  def section(type) = @sections.find { |section| section.type == type }

  def text(section, offset) = @sections[section.link].bytes.unpack1("Z*", offset:)

  def dynamic_texts(*tags)
    dynamic = section(DYNAMIC) or return []
    dynamic.bytes.unpack("Q<*").each_slice(2).filter_map { |tag, value| text(dynamic, value) if tags.include?(tag) }
  end

  # Each library has a chain of them. The loader does without a weak one.
  def needed_versions
    needs = section(VERSIONS_NEEDED) or return []
    chain(needs, 0, needs.info).flat_map do |library|
      count, first = needs.bytes.unpack("x2 S< x4 L<", offset: library)
      chain(needs, library + first, count).filter_map do |version|
        flags, name = needs.bytes.unpack("x4 S< x2 L<", offset: version)
        text(needs, name) if flags.nobits?(2)
      end
    end
  end

  # The offsets of so many entries, each of which ends with the distance to the next.
  def chain(section, offset, count)
    Array.new(count) { offset.tap { offset += section.bytes.unpack1("x12 L<", offset:) } }
  end
end
