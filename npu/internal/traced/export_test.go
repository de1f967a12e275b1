package traced

var Decode = decode
