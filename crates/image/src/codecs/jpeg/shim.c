/* Drives libjpeg-turbo, which reports errors by a long jump that must not cross Rust frames.
 * Each struct here has its twin in ffi.rs. */

#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

/* The first members of a struct that is private to the library, unchanged since libjpeg 6. */
struct jpeg_entropy_decoder {
  void (*start_pass)(j_decompress_ptr);
  boolean (*decode_mcu)(j_decompress_ptr, JBLOCKROW *);
};

typedef struct {
  size_t top, left, height, width;
} Rect;

typedef struct {
  size_t height, width, components, precision, lossless, exif_start, exif_len, only_scan;
} Header;

typedef struct {
  const JHUFF_TBL *dc, *ac;
  size_t dc_slot, ac_slot, component;
} Block;

typedef struct {
  size_t start, restart_interval, mcus_down, mcus_across;
  Rect wanted;
  size_t block_count;
  const Block *blocks;
} Scan;

typedef struct {
  JBLOCKROW blocks;
  size_t count;
} Run;

typedef struct {
  Rect region;
  size_t reduction, channels;
  uint8_t *out;
  size_t stride;
  /* If null, the library reads the coefficients itself, and goes on after damage. */
  void *reader;
  /* Each returns 0, or the library's code for what is wrong. */
  int (*start_scan)(void *reader, const Scan *scan);
  int (*read_from)(void *reader, size_t mcu, Run *run);
  /* Set to the pixels that come before the region in each row of `out`. */
  size_t margin;
} Request;

/* A request under way. The library asks for every MCU, and the reader only for the wanted ones. */
typedef struct {
  Request *request;
  Rect wanted;
  size_t row, column;
  /* What is left of the blocks that the reader gave last. */
  Run run;
} Decoding;

const int headrace_jpeg_cut = JWRN_HIT_MARKER;
const int headrace_jpeg_bad_code = JWRN_HUFF_BAD_CODE;

typedef struct {
  struct jpeg_error_mgr manager;
  jmp_buf jump;
  char *message;
} Errors;

static void fail(j_common_ptr info) {
  Errors *errors = (Errors *)info->err;
  info->err->format_message(info, errors->message);
  longjmp(errors->jump, 1);
}

/* The library goes on after these by inventing pixels. Its other warnings lose nothing. */
static void warn(j_common_ptr info, int level) {
  int code = info->err->msg_code;
  if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                    code == JWRN_HUFF_BAD_CODE || code == JWRN_ARITH_BAD_CODE ||
                    code == JWRN_MUST_RESYNC))
    fail(info);
}

static void keep_quiet(j_common_ptr info, int level) { (void)info, (void)level; }

static struct jpeg_error_mgr *catch_errors(Errors *errors, char *message) {
  jpeg_std_error(&errors->manager);
  errors->manager.error_exit = fail;
  errors->manager.emit_message = warn;
  errors->message = message;
  return &errors->manager;
}

/* Runs `work` on a new decompressor. One that was reused would lend a file the last one's tables. */
static int decompress(const uint8_t *data, size_t len, char *message, void *context,
                      void (*work)(j_decompress_ptr, const uint8_t *)) {
  struct jpeg_decompress_struct info = {0};
  Errors errors;
  info.err = catch_errors(&errors, message);
  if (setjmp(errors.jump)) {
    jpeg_destroy_decompress(&info);
    return 0;
  }
  jpeg_create_decompress(&info);
  info.client_data = context;
  jpeg_mem_src(&info, data, (unsigned long)len);
  work(&info, data);
  jpeg_destroy_decompress(&info);
  return 1;
}

static boolean note_exif(j_decompress_ptr info) {
  Header *header = info->client_data;
  const uint8_t *at = info->src->next_input_byte;
  size_t left = info->src->bytes_in_buffer;
  size_t len = left < 2 ? 2 : (size_t)at[0] << 8 | at[1];
  if (len > left) ERREXIT(info, JWRN_JPEG_EOF);
  if (!header->exif_len && len > 8 && !memcmp(at + 2, "Exif\0", 6)) {
    header->exif_start = (size_t)(at + 8);
    header->exif_len = len - 8;
  }
  info->src->skip_input_data(info, (long)len);
  return TRUE;
}

static void read_header(j_decompress_ptr info, const uint8_t *data) {
  Header *header = info->client_data;
  jpeg_set_marker_processor(info, JPEG_APP0 + 1, note_exif);
  jpeg_read_header(info, TRUE);
  header->height = info->image_height;
  header->width = info->image_width;
  header->components = info->num_components;
  header->precision = info->data_precision;
  header->lossless = info->min_DCT_scaled_size == 1;
  if (header->exif_len) header->exif_start -= (size_t)data;
}

/* Whether the file is one scan of Huffman codes. */
static int is_plain(j_decompress_ptr info) {
  return info->min_DCT_scaled_size != 1 && !info->arith_code && !jpeg_has_multiple_scans(info);
}

static void try_start(j_decompress_ptr info, const uint8_t *data) {
  read_header(info, data);
  if (!is_plain(info)) return;
  jpeg_start_decompress(info);
  ((Header *)info->client_data)->only_scan = info->src->next_input_byte - data;
}

int headrace_jpeg_header(const uint8_t *data, size_t len, Header *header, int trial,
                         char *message) {
  return decompress(data, len, message, header, trial ? try_start : read_header);
}

/* Points the library at the reader's blocks. It reads them, and zeroes them before the next call. */
static boolean read_mcu(j_decompress_ptr info, JBLOCKROW *blocks) {
  Decoding *at = info->client_data;
  size_t row = at->row, column = at->column, count = info->blocks_in_MCU;
  if (++at->column == info->MCUs_per_row) at->row++, at->column = 0;
  if (!blocks || row < at->wanted.top || column - at->wanted.left >= at->wanted.width) return TRUE;
  if (!at->run.count) {
    size_t mcu = row * info->MCUs_per_row + column;
    int fault = at->request->read_from(at->request->reader, mcu, &at->run);
    if (fault) ERREXIT(info, fault);
  }
  for (size_t i = 0; i < count; i++) blocks[i] = at->run.blocks + i;
  at->run.blocks += count, at->run.count -= count;
  return TRUE;
}

/* Hands the Huffman decoding of the file's only scan to the request's reader. */
static void take_over_scan(j_decompress_ptr info, const uint8_t *data, size_t left) {
  Decoding *decoding = info->client_data;
  Request *request = decoding->request;
  Rect region = request->region;
  int interleaved = info->comps_in_scan > 1;
  size_t across = info->min_DCT_scaled_size * (interleaved ? info->max_h_samp_factor : 1);
  size_t down = info->min_DCT_scaled_size * (interleaved ? info->max_v_samp_factor : 1);
  Block blocks[D_MAX_BLOCKS_IN_MCU];
  Scan scan = {.blocks = blocks};
  scan.start = info->src->next_input_byte - data;
  scan.restart_interval = info->restart_interval;
  scan.mcus_down = info->MCU_rows_in_scan;
  scan.mcus_across = info->MCUs_per_row;
  /* Upsampling looks at the neighbouring rows. */
  scan.wanted.top = (region.top < 2 ? 0 : region.top - 2) / down;
  size_t bottom = (region.top + region.height + (info->max_v_samp_factor > 1) * 2 - 1) / down + 1;
  scan.wanted.height = (bottom < scan.mcus_down ? bottom : scan.mcus_down) - scan.wanted.top;
  scan.wanted.left = left / across;
  scan.wanted.width = (left + info->output_width + across - 1) / across - scan.wanted.left;
  decoding->wanted = scan.wanted;
  scan.block_count = info->blocks_in_MCU;
  for (int i = 0; i < info->blocks_in_MCU; i++) {
    jpeg_component_info *part = info->cur_comp_info[info->MCU_membership[i]];
    Block block = {info->dc_huff_tbl_ptrs[part->dc_tbl_no],
                   info->ac_huff_tbl_ptrs[part->ac_tbl_no],
                   part->dc_tbl_no,
                   part->ac_tbl_no,
                   info->MCU_membership[i]};
    blocks[i] = block;
  }
  int fault = request->start_scan(request->reader, &scan);
  if (fault) ERREXIT(info, fault);
  info->entropy->decode_mcu = read_mcu;
}

static boolean ignore_mcu(j_decompress_ptr info, JBLOCKROW *blocks) {
  (void)info, (void)blocks;
  return TRUE;
}

/* Called before each row of each scan of a progressive file. Once the rest of a scan is of no use
 * it is left undecoded, and the library searches for the next marker. */
static void drop_unused(j_common_ptr common) {
  j_decompress_ptr info = (j_decompress_ptr)common;
  Rect region = ((Decoding *)info->client_data)->request->region;
  size_t down = (size_t)info->min_DCT_scaled_size * info->max_v_samp_factor;
  jpeg_component_info *part = info->cur_comp_info[0];
  int unused_ac = info->Ss > 0 && (!part->component_needed || part->DCT_scaled_size == 1);
  if (unused_ac || info->input_iMCU_row > (region.top + region.height + 2) / down)
    info->entropy->decode_mcu = ignore_mcu;
}

static void decode(j_decompress_ptr info, const uint8_t *data) {
  Request *request = ((Decoding *)info->client_data)->request;
  Rect region = request->region;
  if (!request->reader) info->err->emit_message = keep_quiet;
  jpeg_read_header(info, TRUE);
  int lossless = info->min_DCT_scaled_size == 1;
  int plain = request->reader && is_plain(info);
  info->scale_denom = (unsigned)request->reduction;
  info->out_color_space =
      request->channels == 1 ? JCS_GRAYSCALE : request->channels == 3 ? JCS_RGB : JCS_CMYK;
  /* Smoothing would make a pixel depend on the region. It applies only to unfinished files. */
  info->do_block_smoothing = FALSE;
  struct jpeg_progress_mgr progress = {.progress_monitor = drop_unused};
  if (info->progressive_mode) info->progress = &progress;
  jpeg_start_decompress(info);
  info->progress = NULL;

  /* Upsampling takes the sides of a region for the sides of the image, so they are moved out. */
  size_t spare = info->max_h_samp_factor > 1 ? 4 : 0;
  size_t right = region.left + region.width + spare;
  JDIMENSION left = (JDIMENSION)(region.left < spare ? 0 : region.left - spare);
  JDIMENSION width = (JDIMENSION)(right < info->output_width ? right : info->output_width) - left;
  if (!lossless) jpeg_crop_scanline(info, &left, &width);
  if ((size_t)info->output_width * info->output_components > request->stride)
    ERREXIT(info, JERR_BUFFER_SIZE);
  request->margin = region.left - left;
  if (plain) take_over_scan(info, data, left);

  if (region.top) jpeg_skip_scanlines(info, (JDIMENSION)region.top);
  for (size_t done = 0; done < region.height;) {
    JSAMPROW rows[MAX_SAMP_FACTOR];
    JDIMENSION count = 0;
    for (; count < MAX_SAMP_FACTOR && done + count < region.height; count++)
      rows[count] = request->out + (done + count) * request->stride;
    count = jpeg_read_scanlines(info, rows, count);
    if (!count) ERREXIT(info, JWRN_JPEG_EOF);
    done += count;
  }
}

int headrace_jpeg_decode(const uint8_t *data, size_t len, Request *request, char *message) {
  Decoding decoding = {.request = request};
  return decompress(data, len, message, &decoding, decode);
}
