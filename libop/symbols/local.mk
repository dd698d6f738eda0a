SYMBOL_LIBS = -lbfd -liberty $(LZMA_LIBS)
