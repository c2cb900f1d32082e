"""ID3_Bitmap (Favre and Bentayeb): counts from AND, OR and bit_count, with no look at the rows."""
