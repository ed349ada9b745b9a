//! Reads the coefficients of a sequential JPEG, in place of libjpeg's own Huffman decoder.
//!
//! This is most of the work of decoding a crop. It is done in pieces, one in each lane. Where there
//! are restart markers or seek points, a piece is a row of the crop. Elsewhere the lanes start at
//! guesses: a Huffman decoder that starts anywhere soon falls into step, and a lane's blocks are
//! used only from a place at which the lane before it ends an MCU too.

use std::ops::Range;

use headrace_engine::Result;
use smallvec::SmallVec;

use super::ffi::{Coefficients, Fault, MOST_BLOCKS, ReadScan, Scan};
use super::lanes::{self, Goal, LANES, Lane};
use super::seek_points::{Point, SeekPoints};
use super::states::Tables;
use super::unstuffed::Unstuffed;
use super::zigzag;
use crate::pixels::Rect;

/// The sizes of a piece, in blocks. A guess pays only with the least, and is aimed at the usual.
const LEAST_PIECE: usize = 96;
const USUAL_PIECE: usize = 1024;
const LONGEST_PIECE: usize = 8192;
/// The MCUs that are handed over at a time, which stay in the nearest cache.
const RUN: usize = 16;

/// What is kept between images.
pub struct Workspace {
    tables: Box<Tables>,
    lanes: [Lane; LANES],
}

impl Workspace {
    pub fn new() -> Self {
        Self { tables: Tables::new(), lanes: Default::default() }
    }
}

/// An MCU, and how to read on from it, or why that cannot be done.
#[derive(Clone, Copy)]
struct Start {
    mcu: usize,
    point: Result<Point, Fault>,
}

/// The MCUs that a lane holds, from its block `first` on.
struct Piece {
    first: usize,
    mcus: Range<usize>,
    next: Result<Point, Fault>,
}

pub struct Reader<'a> {
    file: &'a [u8],
    work: &'a mut Workspace,
    data: Unstuffed,
    /// The component of each block of an MCU.
    components: SmallVec<[usize; MOST_BLOCKS]>,
    mcus_across: usize,
    mcu_count: usize,
    /// In MCUs. With no restart markers, there is one interval.
    interval: usize,
    wanted: Rect,
    points: Option<SeekPoints>,
    pieces: SmallVec<[Piece; LANES]>,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a [u8], work: &'a mut Workspace) -> Result<Self> {
        Ok(Self {
            file,
            work,
            data: Unstuffed::with_room_for(file)?,
            components: SmallVec::new(),
            mcus_across: 0,
            mcu_count: 0,
            interval: 0,
            wanted: Rect::whole((0, 0)),
            points: None,
            pieces: SmallVec::new(),
        })
    }

    /// The first MCU after the restart interval of `mcu`.
    fn interval_end(&self, mcu: usize) -> usize {
        self.mcu_count.min((mcu / self.interval + 1) * self.interval)
    }

    /// Where the data of that interval ends.
    fn limit(&self, mcu: usize) -> usize {
        self.data.interval(mcu / self.interval).map_or(0, |bits| bits.end)
    }

    /// The first MCU after the wanted ones in the row of `mcu`.
    fn row_end(&self, mcu: usize) -> usize {
        mcu - mcu % self.mcus_across + self.wanted.right()
    }

    /// The last restart marker or seek point from MCU `from` up to MCU `to`.
    fn known_start(&self, from: usize, to: usize) -> Option<Start> {
        if let Some((mcu, point)) = self.points.and_then(|points| points.last_between(from, to)) {
            return Some(Start { mcu, point: Ok(point) });
        }
        let (mcu, bits) = (to - to % self.interval, self.data.interval(to / self.interval));
        let point = bits.map(|bits| Point { position: bits.start, last_dc: [0; 4] });
        (mcu >= from).then_some(Start { mcu, point: point.ok_or(Fault::Cut) })
    }

    /// Replaces the pieces with ones that hold `mcu`, or lead up to it.
    fn decode_towards(&mut self, mcu: usize) -> Result<(), Fault> {
        let passed = self.pieces.iter().rfind(|piece| piece.mcus.end <= mcu);
        // A piece with no MCUs has a fault, so its start must not be tried again.
        let from = passed.map_or(0, |piece| piece.mcus.end.max(piece.mcus.start + 1));
        let passed = passed.map(|piece| Start { mcu: piece.mcus.end, point: piece.next });
        let known = self.known_start(from, mcu);
        let start = known.or(passed).expect("the first MCU is known");
        let (rows, point) = (self.plan_rows(start, mcu), start.point?);
        self.pieces.clear();
        if rows.len() > 1 {
            self.decode_rows(&rows);
        } else {
            self.decode_from_guesses(start.mcu, point, mcu);
        }
        Ok(())
    }

    /// Pieces with known starts, which hold `mcu` and the wanted MCUs after it.
    fn plan_rows(&self, start: Start, mut mcu: usize) -> SmallVec<[(Range<usize>, Point); LANES]> {
        let mut rows = SmallVec::<[(Range<usize>, Point); LANES]>::new();
        let mut next = Some(start);
        while mcu < self.wanted.bottom() * self.mcus_across {
            let end = self.row_end(mcu).min(self.interval_end(mcu));
            let fits = |first: usize| (end - first) * self.components.len() <= LONGEST_PIECE;
            let has_lane = rows.len() < LANES;
            match (next, rows.last_mut()) {
                (Some(Start { mcu: first, point: Ok(point) }), _) if has_lane && fits(first) => {
                    rows.push((first..end, point));
                }
                (None, Some((mcus, _))) if fits(mcus.start) => mcus.end = end,
                _ => break,
            }
            let ends_row = end == self.row_end(mcu);
            mcu = if ends_row { end + self.mcus_across - self.wanted.width } else { end };
            next = self.known_start(end, mcu);
        }
        rows
    }

    fn decode_rows(&mut self, rows: &[(Range<usize>, Point)]) {
        for (lane, (mcus, point)) in rows.iter().enumerate() {
            let (blocks, limit) = (mcus.len() * self.components.len(), self.limit(mcus.start));
            let goal = Goal { limit, blocks: blocks..blocks, position: 0 };
            self.work.lanes[lane].start(point.position, goal);
        }
        lanes::run(&self.work.tables, &self.data.bytes, &mut self.work.lanes[..rows.len()]);
        rows.iter().for_each(|(mcus, point)| self.add_piece(0, mcus.clone(), *point));
    }

    fn decode_from_guesses(&mut self, mut mcu: usize, mut point: Point, asked: usize) {
        let (limit, end, size) = (self.limit(mcu), self.interval_end(mcu), self.components.len());
        let last_wanted = self.row_end((self.wanted.bottom() - 1) * self.mcus_across);
        let needed = last_wanted.max(self.row_end(asked)).min(end) - mcu;
        let blocks = (needed * size).min(LANES * USUAL_PIECE);
        let count = (blocks / LEAST_PIECE).clamp(1, LANES);
        let bits = (limit - point.position) * blocks / ((end - mcu) * size) / count;
        let Workspace { tables, lanes } = &mut *self.work;
        for (number, lane) in lanes[..count].iter_mut().enumerate() {
            let position = point.position + number * bits;
            let blocks = if count == 1 { blocks..blocks } else { size..LONGEST_PIECE };
            lane.start(position, Goal { limit, blocks, position: position + bits });
        }
        lanes::run(tables, &self.data.bytes, &mut lanes[..count]);
        let mut first = 0;
        for number in 1..=count {
            let join = (number < count).then(|| self.join(number - 1, first)).flatten();
            let last = join.map_or(end, |(mcus, _)| end.min(mcu + mcus));
            self.add_piece(first, mcu..last, point);
            match (join, &self.pieces[number - 1]) {
                (Some((_, block)), &Piece { next: Ok(next), .. }) if last < end => {
                    (first, mcu, point) = (block, last, next);
                }
                _ => return,
            }
        }
    }

    /// Runs a lane on until the next is in step with it. Gives the number of its MCUs from block
    /// `first` up to there, and the next lane's block that follows them.
    fn join(&mut self, lane: usize, first: usize) -> Option<(usize, usize)> {
        let (Workspace { tables, lanes }, size) = (&mut *self.work, self.components.len());
        let [lane, next] = lanes.get_disjoint_mut([lane, lane + 1]).ok()?;
        let theirs = next.ends();
        let before = lane.ends()[first..].partition_point(|end| Some(end) < theirs.first());
        let (mut mcus, mut block) = (before / size + 1, 0);
        loop {
            while lane.ends().len() < first + mcus * size {
                lane.extend().then_some(())?;
                lanes::run(tables, &self.data.bytes, std::slice::from_mut(lane));
            }
            let end = lane.ends()[first + mcus * size - 1];
            block += theirs[block..].iter().position(|&theirs| theirs >= end)?;
            if theirs[block] == end && (block + 1) % tables.period() == 0 {
                return Some((mcus, block + 1));
            }
            mcus += 1;
        }
    }

    /// Takes the next lane's blocks from `first` on as `mcus`, as far as it has them undamaged.
    /// Their DC coefficients are summed, and their seek points noted.
    fn add_piece(&mut self, first: usize, mcus: Range<usize>, mut point: Point) {
        let (limit, size) = (self.limit(mcus.start), self.components.len());
        let lane = &mut self.work.lanes[self.pieces.len()];
        let ends = &lane.ends()[first..];
        let whole = ends.partition_point(|&end| end <= limit) / size;
        let damaged = lane.damaged.iter().find_map(|block| Some(block.checked_sub(first)? / size));
        let count = mcus.len().min(whole).min(damaged.unwrap_or(usize::MAX));
        let fault = match damaged {
            _ if count == mcus.len() => None,
            _ if count == whole && lane.has_overrun() => Some(Fault::Cut),
            Some(mcu) if count == mcu => Some(Fault::BadCode),
            _ => None,
        };
        let mut next_point = self.points.map_or(usize::MAX, |points| points.next(mcus.start));
        for number in 0..count {
            let start = first + number * size;
            for (block, &component) in lane.blocks()[start..].iter_mut().zip(&self.components) {
                let last_dc = &mut point.last_dc[component % 4];
                *last_dc = last_dc.wrapping_add(block.0[0]);
                block.0[0] = *last_dc;
            }
            point.position = lane.ends()[start + size - 1];
            if let Some(points) = self.points.filter(|_| mcus.start + number + 1 == next_point) {
                points.note(next_point, point);
                next_point = points.next(next_point);
            }
        }
        let mcus = mcus.start..mcus.start + count;
        self.pieces.push(Piece { first, mcus, next: fault.map_or(Ok(point), Err) });
    }
}

impl ReadScan for Reader<'_> {
    fn start(&mut self, scan: &Scan<'_>) {
        let (blocks, has_markers) = (scan.blocks(), scan.restart_interval != 0);
        self.work.tables.load(blocks);
        self.components = blocks.iter().map(|block| block.component).collect();
        (self.mcus_across, self.wanted) = (scan.mcus_across, scan.wanted);
        self.mcu_count = scan.mcus_down * scan.mcus_across;
        self.interval = if has_markers { scan.restart_interval } else { self.mcu_count };
        self.data.fill(&self.file[scan.start..], self.mcu_count.div_ceil(self.interval));
        let passes_over = scan.wanted.top > 0 || scan.wanted.width < scan.mcus_across;
        self.points = (passes_over && !has_markers)
            .then(|| SeekPoints::of(self.file, scan.mcus_down, scan.mcus_across))
            .flatten();
    }

    fn read_from(&mut self, mcu: usize) -> Result<&mut [Coefficients], Fault> {
        let lane = loop {
            match self.pieces.iter().position(|piece| piece.mcus.contains(&mcu)) {
                Some(lane) => break lane,
                None => self.decode_towards(mcu)?,
            }
        };
        let (piece, size) = (&self.pieces[lane], self.components.len());
        let count = RUN.min(piece.mcus.end.min(self.row_end(mcu)) - mcu);
        let first = piece.first + (mcu - piece.mcus.start) * size;
        let blocks = &mut self.work.lanes[lane].blocks()[first..][..count * size];
        zigzag::put_in_rows(blocks);
        Ok(blocks)
    }
}
