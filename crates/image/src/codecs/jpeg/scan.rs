//! Reads the coefficients of a sequential JPEG, in place of libjpeg's own Huffman decoder.
//!
//! This is most of the work of decoding a crop. The blocks before and beside it are passed over
//! several symbols at a time, or jumped where there is a restart marker or a seek point.

use headrace_engine::simd::multiversion;

use super::ffi::{Coefficients, Fault, MOST_BLOCKS, ReadScan, Scan};
use super::huffman::{AcTables, END, Entry, Singles};
use super::seek_points::{Point, SeekPoints};

const LAST: usize = 63;

#[rustfmt::skip]
static ROW_ORDER: [u8; 64] = [
     0,  1,  8, 16,  9,  2,  3, 10, 17, 24, 32, 25, 18, 11,  4,  5,
    12, 19, 26, 33, 40, 48, 41, 34, 27, 20, 13,  6,  7, 14, 21, 28,
    35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51,
    58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63,
];

const WINDOW: usize = 16 << 10;
/// The most that one MCU can take, with what the bit buffer reads ahead.
const LONGEST_MCU: usize = MOST_BLOCKS * 64 * 4 + 16;

/// The coming coded data, without the zero that the file puts after each 0xFF.
struct Window {
    bytes: [u8; WINDOW + 8],
    len: usize,
    /// How many bytes have come before these.
    dropped: usize,
    /// How far the file has been copied.
    offset: usize,
    /// Whether `offset` has reached a marker or the end of the file.
    ended: bool,
}

impl Window {
    /// Drops the first `used` bytes and tops the window up.
    #[inline(never)]
    fn slide(&mut self, file: &[u8], used: usize) {
        self.bytes.copy_within(used..self.len, 0);
        (self.len, self.dropped) = (self.len - used, self.dropped + used);
        while !self.ended && self.len < WINDOW {
            let rest = &file[self.offset..];
            let part = &rest[..rest.len().min(WINDOW - self.len)];
            let plain = memchr::memchr(0xFF, part).unwrap_or(part.len());
            self.bytes[self.len..][..plain].copy_from_slice(&part[..plain]);
            (self.len, self.offset) = (self.len + plain, self.offset + plain);
            match rest[plain..] {
                _ if self.len == WINDOW => {}
                [0xFF, 0, ..] => {
                    self.bytes[self.len] = 0xFF;
                    (self.len, self.offset) = (self.len + 1, self.offset + 2);
                }
                [0xFF, 0xFF, ..] => self.offset += 1,
                _ => self.ended = true,
            }
        }
    }

    /// Moves past the next marker, which must be restart marker number `number`.
    fn restart(&mut self, file: &[u8], number: usize) -> Result<(), Fault> {
        let (marker, after) = super::next_marker(file, self.offset).ok_or(Fault::Cut)?;
        (self.len, self.offset, self.ended) = (0, after, false);
        if usize::from(marker) == 0xD0 + number % 8 { Ok(()) } else { Err(Fault::Cut) }
    }
}

/// The next bits, at the top of a word.
#[derive(Clone, Copy, Default)]
struct Bits {
    word: u64,
    /// How many are counted as read from the window. The word may hold more.
    count: u32,
    next: usize,
}

impl Bits {
    /// How many bits of the window have been consumed.
    fn position(&self) -> usize {
        self.next * 8 - self.count as usize
    }

    /// Leaves at least 56 bits. A lookup takes at most 31, so the next one can start before this.
    #[inline(always)]
    fn refill(&mut self, window: &Window) {
        let bytes = &window.bytes[self.next % WINDOW..][..8];
        self.word |= u64::from_be(bytemuck::pod_read_unaligned(bytes)).wrapping_shr(self.count);
        self.next += ((self.count ^ 63) >> 3) as usize;
        self.count |= 56;
    }

    #[inline(always)]
    fn consume(&mut self, len: u8) {
        self.word = self.word.wrapping_shl(len.into());
        self.count -= u32::from(len);
    }

    /// Reads one symbol, and gives its advance and value.
    #[inline(always)]
    fn symbol(&mut self, window: &Window, table: &Singles) -> Result<(usize, i16), Fault> {
        match table.look_up(self.word) {
            Some(entry) => Ok(self.take(window, entry)),
            None => Ok(self.take(window, &table.search(self.word).ok_or(Fault::BadCode)?)),
        }
    }

    #[inline(always)]
    fn take(&mut self, window: &Window, entry: &Entry) -> (usize, i16) {
        self.refill(window);
        let value = entry.value(self.word);
        self.consume(entry.len);
        (entry.advance.into(), value)
    }

    #[inline(always)]
    fn read_ac(
        &mut self,
        window: &Window,
        tables: &AcTables,
        block: &mut Coefficients,
    ) -> Result<(), Fault> {
        let mut put =
            |position: usize, value| block[usize::from(ROW_ORDER[position % 64]) % 64] = value;
        let mut position = 0;
        loop {
            let entry = tables.pair(self.word);
            self.refill(window);
            let first = position + usize::from(entry.first_advance);
            let last = position + usize::from(entry.advance);
            if last < LAST {
                put(first, entry.first);
                put(last, entry.value(self.word));
                self.consume(entry.len);
                position = last;
            } else if entry.advance >= END && first < LAST {
                put(first, entry.first);
                self.consume(entry.len);
                return Ok(());
            } else {
                let (advance, value) = self.symbol(window, &tables.singles)?;
                position += advance;
                put(position.min(LAST), value);
                if position >= LAST {
                    return Ok(());
                }
            }
        }
    }

    #[inline(always)]
    fn skip_ac(&mut self, window: &Window, tables: &AcTables) -> Result<(), Fault> {
        let mut position = 0;
        loop {
            let skip = tables.skip(self.word);
            self.refill(window);
            let last = position + usize::from(skip.advance);
            if last < LAST {
                self.consume(skip.len);
                position = last;
            } else if last == LAST || last.wrapping_sub(END.into()) < LAST {
                self.consume(skip.len);
                return Ok(());
            } else {
                position += self.symbol(window, &tables.singles)?.0;
                if position >= LAST {
                    return Ok(());
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Block {
    dc: usize,
    ac: usize,
    component: usize,
    needs_ac: bool,
}

/// It is kept between images, since most files from one source have the same tables.
pub struct Reader {
    dc: [Option<Box<Singles>>; 4],
    ac: [Option<Box<AcTables>>; 4],
    blocks: Vec<Block>,
    window: Box<Window>,
    bits: Bits,
    /// Each component's last DC coefficient, which the next is coded against.
    last_dc: [i16; 4],
    /// The MCU that `bits` is at.
    mcu: usize,
    restart_interval: usize,
    /// The first MCU after the restart interval that is being read.
    interval_end: usize,
    points: Option<SeekPoints>,
    /// The next MCU that has a seek point.
    next_point: usize,
}

impl Reader {
    pub fn new() -> Self {
        Self {
            dc: Default::default(),
            ac: Default::default(),
            blocks: Vec::new(),
            window: Box::new(Window { bytes: [0; _], len: 0, dropped: 0, offset: 0, ended: false }),
            bits: Bits::default(),
            last_dc: [0; 4],
            mcu: 0,
            restart_interval: 0,
            interval_end: 0,
            points: None,
            next_point: 0,
        }
    }

    /// Moves on to `mcu`, reading as little as it can.
    #[inline(never)]
    fn seek(&mut self, file: &[u8], mcu: usize) -> Result<(), Fault> {
        if mcu >= self.interval_end {
            while mcu >= self.interval_end {
                self.window.restart(file, self.interval_end / self.restart_interval - 1)?;
                (self.mcu, self.interval_end) =
                    (self.interval_end, self.interval_end + self.restart_interval);
            }
            self.jump(file, Point { position: self.window.dropped * 8, last_dc: [0; 4] });
        }
        if let Some((at, point)) = self.points.and_then(|all| all.last_between(self.mcu, mcu)) {
            (self.mcu, self.next_point) = (at, at);
            self.jump(file, point);
        }
        while self.mcu < mcu {
            self.step(file, None)?;
        }
        Ok(())
    }

    /// `point` must not be behind the window.
    fn jump(&mut self, file: &[u8], Point { position, last_dc }: Point) {
        let window = &mut *self.window;
        while !window.ended && position / 8 + LONGEST_MCU > window.dropped + window.len {
            window.slide(file, window.len.min(position / 8 - window.dropped));
        }
        self.bits = Bits { next: position / 8 - window.dropped, ..Bits::default() };
        self.bits.refill(window);
        self.bits.consume((position % 8) as u8);
        self.bits.refill(window);
        self.last_dc = last_dc;
    }

    /// Reads the next MCU into `blocks`, or passes over it.
    #[inline(always)]
    fn step(&mut self, file: &[u8], blocks: Option<&mut [&mut Coefficients]>) -> Result<(), Fault> {
        if self.mcu == self.next_point {
            let position = self.window.dropped * 8 + self.bits.position();
            let point = Point { position, last_dc: self.last_dc };
            self.next_point = self.points.map_or(usize::MAX, |all| all.note(self.mcu, point));
        }
        if !self.window.ended && self.bits.next + LONGEST_MCU > self.window.len {
            // The bytes that the word still holds stay, so that its position is right.
            self.window.slide(file, self.bits.next - 8);
            self.bits.next = 8;
        }
        self.mcu += 1;
        let read = read_blocks(self, blocks);
        if self.bits.position() > self.window.len * 8 { Err(Fault::Cut) } else { read }
    }
}

impl ReadScan for Reader {
    fn block_count(&self) -> usize {
        self.blocks.len()
    }

    fn start(&mut self, file: &[u8], scan: &Scan<'_>) {
        self.blocks.clear();
        for block in &scan.blocks[..scan.block_count] {
            let (dc, ac) = (block.dc_slot, block.ac_slot);
            if self.dc[dc].as_ref().map(|table| &table.definition) != block.dc {
                self.dc[dc] = block.dc.map(|definition| Box::new(Singles::new(definition)));
            }
            if self.ac[ac].as_ref().map(|tables| &tables.singles.definition) != block.ac {
                self.ac[ac] = block.ac.map(AcTables::new);
            }
            let (component, needs_ac) = (block.component, block.needs_ac != 0);
            self.blocks.push(Block { dc, ac, component, needs_ac });
        }
        let window = &mut *self.window;
        (window.len, window.dropped, window.offset, window.ended) = (0, 0, scan.start, false);
        let has_markers = scan.restart_interval != 0;
        self.restart_interval = if has_markers { scan.restart_interval } else { usize::MAX };
        (self.mcu, self.next_point, self.interval_end) = (0, 0, self.restart_interval);
        let passes_over = scan.wanted.top > 0 || scan.wanted.width < scan.mcus_across;
        self.points = (passes_over && !has_markers)
            .then(|| SeekPoints::of(file, scan.wanted.bottom(), scan.mcus_across))
            .flatten();
        self.jump(file, Point { position: 0, last_dc: [0; 4] });
    }

    #[inline]
    fn read_mcu(
        &mut self,
        file: &[u8],
        mcu: usize,
        blocks: &mut [&mut Coefficients],
    ) -> Result<(), Fault> {
        if mcu != self.mcu || mcu == self.interval_end {
            self.seek(file, mcu)?;
        }
        self.step(file, Some(blocks))
    }
}

#[multiversion(Avx2)]
fn read_blocks(
    reader: &mut Reader,
    mut out: Option<&mut [&mut Coefficients]>,
) -> Result<(), Fault> {
    let (window, mut bits) = (&*reader.window, reader.bits);
    for (index, block) in reader.blocks.iter().enumerate() {
        let (Some(dc), Some(ac)) = (&reader.dc[block.dc % 4], &reader.ac[block.ac % 4]) else {
            return Err(Fault::BadCode);
        };
        let last_dc = &mut reader.last_dc[block.component % 4];
        *last_dc = last_dc.wrapping_add(bits.symbol(window, dc)?.1);
        match &mut out {
            Some(out) if block.needs_ac => {
                out[index][0] = *last_dc;
                bits.read_ac(window, ac, out[index])?;
            }
            Some(out) => {
                out[index][0] = *last_dc;
                bits.skip_ac(window, ac)?;
            }
            None => bits.skip_ac(window, ac)?,
        }
    }
    reader.bits = bits;
    Ok(())
}
